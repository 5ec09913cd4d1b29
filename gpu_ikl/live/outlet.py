"""Writing to a pipe whose reader may stall."""

import os
import threading
from collections import deque
from collections.abc import Callable

MAX_WAITING = 10_000


class Outlet:
    """A text stream whose `write` never waits. Past MAX_WAITING writes, the oldest are lost."""

    def __init__(self, descriptor: int, on_failure: Callable[[], None] = lambda: None) -> None:
        self._descriptor, self._on_failure = descriptor, on_failure
        self._waiting: deque[str] = deque(maxlen=MAX_WAITING)
        self._changed = threading.Condition()
        self._closing = False
        self._has_lost = False
        self._thread = threading.Thread(target=self._drain, name="outlet", daemon=True)
        self._thread.start()

    def write(self, text: str) -> None:
        with self._changed:
            self._has_lost |= len(self._waiting) == MAX_WAITING
            self._waiting.append(text)
            self._changed.notify()

    def close(self, timeout: float = 2.0) -> bool:
        """Wait for the reader, but not for long. True if it was given everything."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(timeout)
        return not (self._thread.is_alive() or self._has_lost)

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                data = self._waiting.popleft().encode(errors="backslashreplace")
            try:
                while data:  # unbuffered, so that a blocked write holds no lock at exit
                    data = data[os.write(self._descriptor, data) :]
            except OSError:
                self._has_lost = True
                self._on_failure()
                return
