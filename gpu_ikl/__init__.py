"""Background subtraction by block-wise incremental subspace learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpu_ikl.planes import Planes
    from gpu_ikl.subtractor import BackgroundSubtractor

__all__ = ["BackgroundSubtractor", "Planes"]

_MODULES = {"BackgroundSubtractor": "subtractor", "Planes": "planes"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import gpu_ikl` starts neither CUDA nor Numba."""
    if name not in _MODULES:
        raise AttributeError(f"module 'gpu_ikl' has no attribute {name!r}")
    return getattr(import_module(f"gpu_ikl.{_MODULES[name]}"), name)
