"""Workers on this machine: long-lived processes of one thread each."""

import asyncio
import multiprocessing
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

from gpu_ikl import backends
from gpu_ikl.batch.failures import ATTEMPTS, CrashError, OutOfMemoryError, TaskError, attempt
from gpu_ikl.batch.placement import VISIBLE_DEVICES
from gpu_ikl.batch.workers import ONE_THREAD, Result, begin


class _Worker:
    """A pool of one, so that a death costs no other task. Its process starts when needed."""

    def __init__(self, backend: str, device: str | None) -> None:
        self.device = device
        self._environment = ONE_THREAD | {backends.VARIABLE: backend}
        self._environment |= {VISIBLE_DEVICES: device} if device else {}
        self._pool: ProcessPoolExecutor | None = None
        self._resources = ExitStack()

    async def attempt(self, *call: Any) -> Any:
        if self._pool is None:
            context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
            lifeline, held_end = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(1, context, begin, (self._environment, lifeline))
            for resource in (self._pool, lifeline, held_end):
                self._resources.enter_context(resource)
        try:
            return await asyncio.wrap_future(self._pool.submit(attempt, *call))
        except BrokenExecutor:
            return CrashError("its worker died again and again")

    def stop(self) -> None:
        self._pool = None
        self._resources.close()


class LocalWorkers:
    """One worker for each of `devices`, as `placement.worker_devices` gives them."""

    def __init__(self, backend: str, devices: Sequence[str | None]) -> None:
        self.count = len(devices)
        self._all = [_Worker(backend, device) for device in devices]
        self._sharing = Counter(devices)
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()  # so that warm ones come first
        for worker in reversed(self._all):
            self._idle.put_nowait(worker)

    async def run(
        self, task: Callable[..., Result], *arguments: Any, model: bool = False
    ) -> Result:
        crashes = 0
        while True:
            worker = await self._idle.get()
            was_alone = self._sharing[worker.device] == 1
            result = await worker.attempt(task, *arguments)
            lacked_memory, crashed = (isinstance(result, e) for e in (OutOfMemoryError, CrashError))
            crashes += crashed
            if lacked_memory or crashed:
                worker.stop()
            if lacked_memory and self._sharing[worker.device] > 1:
                self._sharing[worker.device] -= 1  # it retires
            else:
                self._idle.put_nowait(worker)
            if not isinstance(result, TaskError):
                return result
            if not ((lacked_memory and not was_alone) or (crashed and crashes < ATTEMPTS)):
                raise result

    def close(self) -> None:
        for worker in self._all:
            worker.stop()
