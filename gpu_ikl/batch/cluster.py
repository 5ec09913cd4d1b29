"""Workers on a Ray cluster whose nodes see the same files. Ray places and retries the tasks."""

import asyncio
import logging
import math
import os
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from gpu_ikl.batch.failures import ATTEMPTS, CrashError, OutOfMemoryError, TaskError, attempt
from gpu_ikl.batch.workers import ONE_THREAD, Result
from gpu_ikl.errors import BackendError, InputError

MOST_TASKS_PER_GPU = 8  # unless more workers are asked for; Ray does not know of free memory
_CONNECT_SECONDS = 10


class RayWorkers:
    """At most `count` tasks at once. With the `backend` None, GPUs are used if there are any."""

    def __init__(self, address: str, backend: str | None, count: int | None) -> None:
        try:
            import ray
        except ImportError as error:
            raise BackendError("--ray needs Ray; install the extra `ray` of gpu-ikl") from error

        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            _knock(address)
            ray.init(address, runtime_env={"env_vars": ONE_THREAD}, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise BackendError(f"no Ray cluster could be joined at {address}: {cause}") from error
        self._ray = ray
        resources = ray.cluster_resources()
        cores, gpus = max(1, int(resources.get("CPU", 0))), resources.get("GPU", 0)
        if backend == "cuda" and not gpus:
            ray.shutdown()
            raise BackendError(f"the Ray cluster at {address} has no GPUs")
        self.count = count or cores
        self._limit = asyncio.Semaphore(count or 2 * cores)  # a backlog lets the cluster grow
        self._per_gpu = 0
        if gpus and backend in (None, "cuda"):
            self._per_gpu = min(math.ceil(self.count / gpus), count or MOST_TASKS_PER_GPU)
        self._remotes: dict[int, Any] = {}

    async def run(
        self, task: Callable[..., Result], *arguments: Any, model: bool = False
    ) -> Result:
        while True:
            async with self._limit:
                per_gpu = self._per_gpu if model else 0
                try:
                    result = await self._remote(per_gpu).remote(task, *arguments)
                except self._ray.exceptions.RayError as error:
                    cause = str(getattr(error, "cause", None) or error).strip().splitlines()
                    raise CrashError(f"Ray could not run it: {cause[0] if cause else ''}") from None
            if not isinstance(result, TaskError):
                return result
            if not isinstance(result, OutOfMemoryError) or per_gpu <= 1:
                raise result
            self._per_gpu = min(self._per_gpu, per_gpu // 2)

    def close(self) -> None:
        self._ray.shutdown()

    def _remote(self, per_gpu: int) -> Any:
        """`attempt` with one core and, unless `per_gpu` is 0, that share of a GPU."""
        if per_gpu not in self._remotes:
            share = per_gpu and 10_000 // per_gpu / 10_000  # Ray counts in ten-thousandths
            declare = self._ray.remote(num_cpus=1, num_gpus=share, max_retries=ATTEMPTS - 1)
            self._remotes[per_gpu] = declare(attempt)
        return self._remotes[per_gpu]


def _knock(address: str) -> None:
    """Ray itself would try a dead address for minutes, and start a cluster for some others."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(f"--ray takes HOST:PORT or auto, not {address!r}")
    socket.create_connection((host, port), _CONNECT_SECONDS).close()
