import pytest

from gpu_ikl import backends


@pytest.fixture(params=backends.NAMES)
def backend(request):
    """Each back end's name. `cuda` is the GPU if there is one, else the host shim."""
    if request.param == "cuda":
        request.getfixturevalue("cuda_device")
    return request.param
