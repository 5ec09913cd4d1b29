"""Stands in for CuPy behind gpu_ikl.backends.cuda.device, and is stricter than a GPU."""

import contextlib
import ctypes
import functools
import math
from types import SimpleNamespace
from unittest import mock

import numpy as np

from gpu_ikl.backends.cuda import device

from . import build

ORDERS = ("forward", "reverse", "shuffled")
POISON = 0x7FF7FBFB  # NaN as a float, and far from 0 and 255 as any integer
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


class KernelError(Exception):
    """A launch that a GPU would refuse, or whose result there is undefined."""


class _Parameter(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_char), ("pointer", ctypes.c_bool), ("size", ctypes.c_int))


class _Entry(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("parameter_count", ctypes.c_int),
        ("max_threads", ctypes.c_int),
    )


class _Module:
    """The kernels of one source file."""

    def __init__(self, source, options):
        path = build.kernel_library(source, options)
        self._library = ctypes.PyDLL(path)  # holding the GIL keeps launches one at a time
        symbols = build.symbols(path)
        self.offsets = {name: offset for name, _, offset, _ in symbols}
        # Zero-initialised statics of functions, which is what __shared__ variables have become.
        self._shared = [
            (offset, size)
            for name, section, offset, size in symbols
            if name.startswith("_ZZ") and section in "bB"
        ]

    def run(self, name, grid, block, arguments, order, seed):
        entry = _Entry.in_dll(self._library, f"{name}_entry")
        grid, block = _dimensions("grid", grid, MAX_GRID), _dimensions("block", block, MAX_BLOCK)
        if math.prod(block) > entry.max_threads:
            raise KernelError(f"a block of {math.prod(block)} threads is over {entry.max_threads}")
        if len(arguments) != entry.parameter_count:
            raise KernelError(f"takes {entry.parameter_count} arguments, not {len(arguments)}")
        values = [_value(i + 1, entry.parameters[i], value) for i, value in enumerate(arguments)]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        shared = np.array(self._shared, np.uintp).reshape(-1, 2)
        shared[:, 0] += ctypes.addressof(entry) - self.offsets[f"{name}_entry"]
        run_grid = self._library.run_grid
        run_grid.restype = ctypes.c_char_p
        error = run_grid(
            ctypes.byref(entry),
            *(addresses.ctypes, grid, block, shared.ctypes, len(shared)),
            *(POISON, ORDERS.index(order), seed),
        )
        if error:
            raise KernelError(error.decode())


_load = functools.cache(_Module)


def _dimensions(what, sizes, limits):
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise KernelError(f"the {what} must be a tuple of 1 to 3 sizes, not {sizes}")
    if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=False)):
        raise KernelError(f"the {what} {sizes} is outside 1 to {limits}")
    return (ctypes.c_uint * 3)(*(*sizes, 1, 1)[:3])


def _value(position, parameter, argument):
    """An array whose memory holds what the kernel receives for the argument."""
    wanted = np.dtype(f"{parameter.kind.decode()}{parameter.size}")
    form = np.ndarray if parameter.pointer else np.generic
    if not isinstance(argument, form) or not (
        argument.nbytes % wanted.itemsize == 0 if wanted.kind == "V" else argument.dtype == wanted
    ):
        given = f"{type(argument).__name__} of {getattr(argument, 'dtype', argument)}"
        noun = "an array" if parameter.pointer else "a scalar"
        raise KernelError(f"argument {position} must be {noun} of {wanted}, not {given}")
    if not argument.flags.c_contiguous:
        raise KernelError(f"argument {position} is not C-contiguous")
    return np.array(argument.ctypes.data, np.uintp) if parameter.pointer else np.array(argument)


def poisoned(shape, dtype):
    array = np.empty(shape, dtype)
    words = np.full(array.nbytes // 4 + 1, POISON, np.uint32)
    array.reshape(-1).view(np.uint8)[:] = words.view(np.uint8)[: array.nbytes]
    return array


def _require_match(array, out):
    if (array.shape, array.dtype) != (out.shape, out.dtype):
        raise ValueError(f"cannot copy {array.dtype} {array.shape} to {out.dtype} {out.shape}")


class Shim:
    def __init__(self, order):
        self.order = order  # in which blocks, and the threads of a block, run: one of ORDERS
        self.launches = []  # the name of each kernel run
        self.synchronizations = 0  # how often the host would have waited for the device
        self._downloads = []

    def upload(self, array, out=None):
        if out is None:
            return np.array(array, order="C")
        _require_match(array, out)
        out[...] = array
        return out

    def download(self, array, out=None):
        if out is None:
            self.synchronize()
            return array.copy()
        _require_match(array, out)
        self._downloads.append((array.copy(), out))
        out[...] = poisoned(out.shape, out.dtype)
        return out

    def synchronize(self):
        self.synchronizations += 1
        for array, out in self._downloads:
            out[...] = array
        self._downloads.clear()

    def compile(self, source, options):
        module = _load(source, options)

        def get_function(name):
            if not {name, f"{name}_entry"} <= module.offsets.keys():
                raise KernelError(f'there is no extern "C" kernel called {name}')
            return functools.partial(self._launch, module, name)

        return SimpleNamespace(get_function=get_function)

    def capture(self, launches):
        return SimpleNamespace(launch=lambda: [launch() for launch in launches])

    def _launch(self, module, name, grid, block, arguments):
        self.launches.append(name)
        try:
            module.run(name, grid, block, arguments, self.order, seed=len(self.launches))
        except KernelError as error:
            raise KernelError(f"{name}: {error}") from None


@contextlib.contextmanager
def installed(order="forward"):
    """While this is open, `device` runs on the host."""
    shim = Shim(order)
    with mock.patch.multiple(
        device,
        xp=np,
        check=lambda: device.Verdict(True, "the host shim stands in for a GPU"),
        empty=poisoned,
        pinned=poisoned,
        upload=shim.upload,
        download=shim.download,
        synchronize=shim.synchronize,
        _compile=shim.compile,
        _capture=shim.capture,
    ):
        yield shim
