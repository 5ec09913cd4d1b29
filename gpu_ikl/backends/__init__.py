"""Which back end runs the hot operations, and why."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from gpu_ikl.errors import BackendError, InputError

if TYPE_CHECKING:
    from gpu_ikl.backends.arrays import ArrayEngine

VARIABLE = "GPU_IKL_BACKEND"
_ENGINES = {
    "cuda": ("cuda.engine", "CudaEngine"),
    "cpu": ("cpu.engine", "CpuEngine"),
    "numpy": ("arrays", "ArrayEngine"),
}
NAMES = tuple(_ENGINES)  # best first


class Choice(NamedTuple):
    name: str
    reason: str


def choose(name: str | None = None) -> Choice:
    """The back end `name`, else the one in GPU_IKL_BACKEND, else the best that works here."""
    origin = "asked for"
    if name is None:
        name, origin = os.environ.get(VARIABLE, "").strip().lower() or None, f"set by {VARIABLE}"
    if name is None:
        return best()
    if name not in NAMES:
        raise InputError(f"unknown back end {name!r} ({origin}); choose from {', '.join(NAMES)}")
    if obstacle := _obstacle(name):
        raise BackendError(f"the {name} back end ({origin}) cannot run: {obstacle}")
    return Choice(name, origin)


def best() -> Choice:
    reasons = ["the fastest that works here"]
    for name in NAMES:
        if not (obstacle := _obstacle(name)):
            break
        reasons.append(f"not {name}: {obstacle}")
    return Choice(name, "; ".join(reasons))


def engine_class(name: str) -> "type[ArrayEngine]":
    module, attribute = _ENGINES[name]
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def _obstacle(name: str) -> str | None:
    """Why a back end cannot run, with the remedy; None if it can."""
    if name == "cuda":
        from gpu_ikl.backends.cuda import device

        verdict = device.check()
        return None if verdict.works else verdict.reason
    if name == "cpu":
        try:
            import_module("numba")
        except (ImportError, OSError) as error:
            return f"Numba cannot be imported ({error}). Install it with `pip install numba`."
    return None
