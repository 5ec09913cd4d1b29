# Each target sets up what it needs in .venv; Python 3.11+ and make are enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test demo lint

# .ci/run puts the RTSP server for the tests of live cameras here.
test: export PATH := $(PATH):$(CURDIR)/.mediamtx/bin
test: $(VENV)/.has-test
	$(BIN)/python -m pytest

# make demo [VIDEO=file]. The name reaches the shell as a variable, so any name is safe.
demo: export DEMO_VIDEO := $(value VIDEO)
unexport VIDEO
demo: $(VENV)/.has-base
	$(BIN)/gpu-ikl demo $${DEMO_VIDEO:+-- "$$DEMO_VIDEO"}

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
