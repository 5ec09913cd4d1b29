"""The events of all cameras: on disk, for the consumer and for the preview."""

import json
import logging
import os
import threading
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from gpu_ikl.events import Event

MAX_UNREAD = 10_000
MAX_RECENT = 50

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraNotice:
    """The start or the end of an event. Both carry the same `id`, which no restart repeats."""

    kind: Literal["start", "end"]
    camera: str
    id: str
    start_time: datetime  # UTC
    end_time: datetime  # at the start: of the motion so far
    event: Event

    def as_dict(self) -> dict[str, Any]:
        """The fields as JSON holds them, with the event's among them."""
        return {
            "kind": self.kind,
            "camera": self.camera,
            "id": self.id,
            "start_time": self.start_time.isoformat(timespec="milliseconds"),
            "end_time": self.end_time.isoformat(timespec="milliseconds"),
            **self.event.as_dict(),
        }

    def as_line(self) -> str:
        return json.dumps(self.as_dict()) + "\n"


class Journal:
    """Adding never waits for the consumer; one far behind misses the oldest notices."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unread: deque[CameraNotice] = deque(maxlen=MAX_UNREAD)
        self._recent: OrderedDict[str, CameraNotice] = OrderedDict()
        self._changed = threading.Condition()
        self._has_overflowed = False
        self._append("")

    def add(self, notice: CameraNotice) -> None:
        try:
            self._append(notice.as_line())
        except OSError as error:
            _log.error("cannot add an event to %s: %s", self._path, error.strerror)
        with self._changed:
            if len(self._unread) == MAX_UNREAD and not self._has_overflowed:
                _log.warning("unread events are being passed over; %s has them all", self._path)
                self._has_overflowed = True
            self._unread.append(notice)
            self._recent[notice.id] = notice
            if len(self._recent) > MAX_RECENT:
                self._recent.popitem(last=False)
            self._changed.notify()

    def take(self, timeout: float) -> CameraNotice | None:
        with self._changed:
            has_one = self._changed.wait_for(lambda: bool(self._unread), timeout)
            return self._unread.popleft() if has_one else None

    def recent(self) -> list[CameraNotice]:
        """The last word on each of the latest events, newest first."""
        with self._changed:
            return list(reversed(self._recent.values()))

    def _append(self, line: str) -> None:
        """The file is opened each time, so it can be rotated."""
        with self._path.open("a+b") as file:
            if file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a line cut by a crash must not spoil the next
                    line = "\n" + line
            file.write(line.encode())
