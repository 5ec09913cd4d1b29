"""Tasks for the tests of workers, which import this module."""

import os
import time


def environment(*names):
    return [os.environ.get(name) for name in names]


def die():
    os._exit(1)


def need_the_whole_gpu(folder, name):
    """Runs out of memory if another such task is running. The first waits for company."""
    (folder / f"{name}.running").touch()
    try:
        while not (folder / "refused").exists() and len(list(folder.glob("*.running"))) < 2:
            time.sleep(0.01)
        if len(list(folder.glob("*.running"))) > 1:
            (folder / "refused").touch()
            raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
        return name
    finally:
        (folder / f"{name}.running").unlink()


def never_fit():
    raise MemoryError("Out of memory allocating 90,000,000,000 bytes")


def need_a_whole_share():
    import ray

    share = ray.get_runtime_context().get_assigned_resources()["GPU"]
    if share < 1:
        raise MemoryError
    return share, *environment("CUDA_VISIBLE_DEVICES", "NUMBA_NUM_THREADS")
