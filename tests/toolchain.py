"""Skip a test whose tool is missing, unless the run forbids that."""

import os

import pytest


def require_tool(why_missing):
    if why_missing and os.environ.get("GPU_IKL_REQUIRE_TOOLCHAIN") == "1":
        pytest.fail(why_missing, pytrace=False)
    if why_missing:
        pytest.skip(why_missing)
