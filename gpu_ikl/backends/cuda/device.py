"""The one seam through which launch code reaches CuPy: allocate, copy, compile and launch.

Work is queued on the caller's current stream. Call through the module (`device.empty(...)`)
rather than importing its names: with no GPU, the tests put a host shim in their place.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

try:
    import cupy as xp
    import cupyx
except ImportError:
    xp = cupyx = None  # check() says why

Array = Any  # cupy.ndarray
Dimensions = tuple[int, ...]  # x, then y and z if needed
Kernel = Callable[[Dimensions, Dimensions, tuple[Any, ...]], None]

_PACKAGE = Path(__file__).resolve().parents[2]
KERNELS = (_PACKAGE if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent) / "kernels"

# Left to itself, CuPy passes Python's numbers as 64 bits, which an int or float parameter misreads.
_C_SCALARS: dict[type, type] = {bool: np.bool_, int: np.int32, float: np.float32}


def empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    return xp.empty(shape, dtype)


def pinned(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised host array that the device copies to and from directly."""
    return cupyx.empty_pinned(shape, dtype)


def upload(array: Array, out: Array | None = None) -> Array:
    """Queue a copy of a host or device array into `out` (same shape and type) or a new array.

    An ordinary host array is staged in pinned memory and may be reused at once. One that is
    already pinned is read in place, so it must not change until the stream has been waited for.
    """
    if out is None:
        return xp.array(array, order="C")
    xp.copyto(out, xp.asarray(array), casting="no")
    return out


def download(array: Array, out: np.ndarray | None = None) -> np.ndarray:
    """Wait for a new host copy, or queue one into the pinned `out`, valid after `synchronize`."""
    return array.get(out=out, blocking=out is None)


def synchronize() -> None:
    xp.cuda.get_current_stream().synchronize()


def program(file: str | Path, defines: Mapping[str, int]) -> tuple[str, tuple[str, ...]]:
    """The source and compiler options for a file of kernels/."""
    path = KERNELS / file
    headers = b"".join(header.read_bytes() for header in sorted(path.parent.glob("*.cuh")))
    options = (
        f"-I{path.parent}",
        # CuPy's cache is keyed on the source and options, and does not see included files.
        f"-DHEADERS_DIGEST={hashlib.sha256(headers).hexdigest()}",
        *(f"-D{name}={value:d}" for name, value in sorted(defines.items())),
    )
    return f'#line 1 "{path.name}"\n{path.read_text(encoding="utf-8")}', options


def kernel(file: str | Path, name: str, defines: Mapping[str, int] | None = None) -> Kernel:
    """An `extern "C"` kernel of a file of kernels/. Builds are cached in memory and on disk."""
    return _compile(*program(file, defines or {})).get_function(name)


class Launch:
    """A kernel with its dimensions and arguments, queued each time it is called.

    Arguments are C-contiguous device arrays and scalars. Python's int, float and bool become
    their C namesakes; other parameters take a NumPy scalar of their exact type.
    """

    def __init__(self, kernel: Kernel, grid: Dimensions, block: Dimensions, *arguments: Any):
        self._kernel, self._grid, self._block = kernel, grid, block
        self._arguments = tuple(
            _C_SCALARS[type(value)](value) if type(value) in _C_SCALARS else value
            for value in arguments
        )

    def __call__(self) -> None:
        self._kernel(self._grid, self._block, self._arguments)


class Graph:
    """Launches recorded, without running, as one CUDA graph that each call replays."""

    def __init__(self, launches: Sequence[Launch]):
        self._launches = tuple(launches)  # a graph holds bare addresses: keep the arrays alive
        self._graph = _capture(self._launches)

    def __call__(self) -> None:
        self._graph.launch()


def _compile(source: str, options: tuple[str, ...]) -> Any:
    return xp.RawModule(code=source, options=options)


def _capture(launches: Sequence[Launch]) -> Any:
    with xp.cuda.Stream(non_blocking=True) as stream:  # the default stream cannot be captured
        stream.begin_capture()
        try:
            for launch in launches:
                launch()
        finally:
            graph = stream.end_capture()
    return graph


class Verdict(NamedTuple):
    works: bool
    reason: str  # if it does not work, this ends with the remedy


@functools.cache
def check() -> Verdict:
    """Whether a device works, found by using it."""
    toolkit = 'run pip install "cupy-cuda12x[ctk]" (for CUDA 13, "cupy-cuda13x[ctk]")'
    steps = (
        (_import_cupy, "CuPy cannot be imported", "install the extra cuda12 or cuda13 of gpu-ikl"),
        (_find_driver, "no NVIDIA driver", "install one; in a container, pass --gpus all"),
        (_find_device, "no usable GPU", "check CUDA_VISIBLE_DEVICES and the driver's version"),
        (_find_nvrtc, "NVRTC, the CUDA compiler, cannot be loaded", toolkit),
        (_run_kernel, "a test kernel failed", f"check nvidia-smi, or {toolkit}"),
        (_run_libraries, "CUDA's headers, cuBLAS or cuSOLVER cannot be used", toolkit),
    )
    for step, problem, remedy in steps:
        try:
            step()
        except Exception as error:  # CuPy's errors have no narrower base
            detail = str(error).strip().partition("\n")[0] or type(error).__name__
            return Verdict(False, f"{problem} ({detail}): {remedy}")
    return Verdict(True, "a test kernel ran on the GPU")


def _import_cupy() -> None:
    import cupy  # noqa: F401


def _find_driver() -> None:
    if xp.cuda.runtime.driverGetVersion() == 0:
        raise RuntimeError("its CUDA library was not found")


def _find_device() -> None:
    xp.cuda.runtime.getDeviceCount()  # raises if there is none


def _find_nvrtc() -> None:
    xp.cuda.nvrtc.getVersion()


def _run_kernel() -> None:
    source = 'extern "C" __global__ void probe(int* out, int value) { *out = value; }'
    out = upload(np.zeros(1, np.int32))
    Graph([Launch(_compile(source, ()).get_function("probe"), (1,), (1,), out, 7)])()
    if download(out)[0] != 7:
        raise RuntimeError("it gave a wrong result")


def _run_libraries() -> None:
    matrix = xp.eye(2, dtype=np.float32)
    xp.linalg.eigh(matrix @ matrix)
