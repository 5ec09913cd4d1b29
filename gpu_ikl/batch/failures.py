"""How a task can fail, in forms that survive the way back from a worker."""

import re
from collections.abc import Callable
from typing import Any

from gpu_ikl.errors import GpuIklError

ATTEMPTS = 3  # of a task whose worker dies
# CUDA's libraries each have their own way to say it.
_NO_MEMORY = re.compile(r"out.of.memory|ALLOC_FAILED|MemoryAllocation", re.IGNORECASE)


class TaskError(GpuIklError):
    """One video failed. The others go on."""


class ChangedError(TaskError):
    """The video's results or saved work were made from something else."""


class SeamError(TaskError):
    """Two segments disagree about the frame at which they meet."""


class OutOfMemoryError(TaskError):
    """It may succeed with fewer tasks beside it."""


class CrashError(TaskError):
    """Something unforeseen, after which the worker is not to be trusted."""


def as_task_error(error: Exception) -> TaskError:
    if isinstance(error, TaskError):
        return error
    text = str(error).strip().partition("\n")[0]
    is_about_a_file = isinstance(error, OSError | ValueError)  # whose name may say anything
    if isinstance(error, MemoryError) or (_NO_MEMORY.search(text) and not is_about_a_file):
        return OutOfMemoryError(f"out of memory: {text or type(error).__name__}")
    if isinstance(error, GpuIklError):
        return TaskError(text)
    if isinstance(error, OSError) and error.strerror:
        return TaskError(
            f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        )
    return CrashError(f"{type(error).__name__}: {text}")


def attempt(task: Callable[..., Any], *arguments: Any) -> Any:
    """The task's result, or its TaskError as a value."""
    try:
        return task(*arguments)
    except Exception as error:
        return as_task_error(error)
