"""Shared fixtures. This must import on a GPU machine that has neither hypothesis nor PyAV."""

import importlib.util

import pytest
from toolchain import require_tool

if importlib.util.find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25)
    settings.load_profile("quick")


@pytest.fixture
def cuda_shim():
    """The host shim, standing behind `gpu_ikl.backends.cuda.device` even if there is a GPU."""
    import cuda_host

    require_tool(cuda_host.missing_compiler())
    with cuda_host.installed() as shim:
        yield shim


@pytest.fixture
def cuda_device(request):
    """`gpu_ikl.backends.cuda.device`: on the GPU if there is one, else on the host shim."""
    from gpu_ikl.backends.cuda import device

    if not device.check().works:
        request.getfixturevalue("cuda_shim")
    return device


@pytest.fixture
def nvrtc():
    """`cuda_host.nvrtc`, which compiles kernels for real GPUs."""
    from cuda_host import nvrtc

    require_tool(nvrtc.missing_nvrtc())
    return nvrtc
