"""What the driver asks of workers, and how each worker's process is set up.

A new process imports this module first, so it must not import NumPy, Numba or CuPy.
"""

import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from threading import Thread
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")

# There is a worker for each core, so libraries must not start threads of their own.
ONE_THREAD = dict.fromkeys(
    (
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)


class Workers(Protocol):
    count: int  # of the tasks that can run at once

    async def run(
        self, task: Callable[..., Result], *arguments: Any, model: bool = False
    ) -> Result:
        """The task's result, after any retries, or a TaskError. `model` says that it runs one."""

    def close(self) -> None:
        """End the tasks that are still running."""


def begin(environment: dict[str, str], lifeline: Connection) -> None:
    """Set up a local worker. It ends once the command closes the lifeline, or is killed."""

    def end_with_the_command() -> None:
        wait([lifeline])
        os._exit(0)

    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command handles Ctrl-C
    Thread(target=end_with_the_command, daemon=True).start()
