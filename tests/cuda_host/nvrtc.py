"""Compiles kernels for real GPUs, which needs none, and reads what ptxas says they use."""

import re
from typing import NamedTuple

from gpu_ikl.backends.cuda import device

from .build import CompileError

ARCHITECTURES = ("sm_75", "sm_90")
CUPY_OPTIONS = ("--std=c++17", "-ftz=true", "--device-as-default-execution-space")


class Resources(NamedTuple):
    registers: int
    shared_bytes: int
    spill_bytes: int  # stores and loads
    local_bytes: int  # the stack, which holds spills and arrays indexed at run time


def missing_nvrtc():
    """Why kernels cannot be compiled here, or None."""
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except Exception as error:
        return f"compiling CUDA kernels needs CuPy and NVRTC, from the test extra ({error})"
    return None


def resources(file, architecture, defines=None):
    """The `Resources` of each kernel in a file of kernels/, by name."""
    from cupy.cuda import nvrtc

    source, options = device.program(file, defines or {})
    options += (*CUPY_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v")
    if nvrtc.getVersion() >= (12, 9):
        options += ("--no-cache",)  # a cached build has no report
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        log = nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise CompileError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {name: _parse(report) for name, report in zip(parts[::2], parts[1::2], strict=True)}


def _parse(report):
    def numbers(unit):
        return [int(number) for number in re.findall(rf"(\d+) {unit}", report)]

    return Resources(
        registers=numbers("registers")[0],
        shared_bytes=sum(numbers("bytes smem")),
        spill_bytes=sum(numbers("bytes spill")),
        local_bytes=max(numbers("bytes (?:stack frame|cumulative stack|lmem)")),
    )
