import pytest
from batch.batches import CUT_FLAGS, InlineWorkers, invoke, long_video, result_in

from gpu_ikl.cli import batch


@pytest.fixture
def inline(monkeypatch):
    """The command runs its tasks in this process."""
    monkeypatch.setattr(batch, "_start_workers", lambda *_: InlineWorkers())


@pytest.fixture(scope="package")
def long(tmp_path_factory):
    return long_video(tmp_path_factory.mktemp("long") / "long.mp4")


@pytest.fixture(scope="package")
def undisturbed(long):
    """The result of `long` with CUT_FLAGS, from a single worker."""
    invoke("batch", long, "-o", long.parent / "out", "--workers", 1, *CUT_FLAGS)
    return result_in(long.parent / "out" / "long")
