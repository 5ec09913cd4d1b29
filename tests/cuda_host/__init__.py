"""Tests CUDA code with no GPU, by running the same .cu source on the host.

Blocks run one at a time, so one cannot wait for another. Shared memory is static. Arithmetic keeps
denormals and fuses no multiply-add, so floats can differ from a GPU's in their last bits. Host and
device arrays are both NumPy's, so a forgotten upload goes unnoticed. So can a missing `__align__`
on a shared array, as g++ aligns large arrays unasked.
"""

from .asan import run_under_asan
from .build import CompileError, missing_compiler
from .shim import ORDERS, KernelError, installed

__all__ = [
    "ORDERS",
    "CompileError",
    "KernelError",
    "installed",
    "missing_compiler",
    "run_under_asan",
]
