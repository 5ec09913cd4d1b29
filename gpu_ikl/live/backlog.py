"""The packets between a camera's receiver and its detector."""

import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import av

PATIENCE = 1.5  # seconds of delay, as from saving a checkpoint, that are made up with no drop
MAX_DELAY = 4.0  # seconds; beyond it, even decoding cannot keep up
MAX_BYTES = 1 << 27


@dataclass(frozen=True, eq=False)
class Connection:
    decoder: av.VideoCodecContext
    timed: bool  # False where the stream has no timestamps of its own


class Arrival(NamedTuple):
    connection: Connection
    packet: av.Packet
    number: int  # counts the camera's frames, dropped ones included
    time: float  # time.monotonic()


class Backlog:
    """Bounded in delay and in bytes. Putting never waits."""

    def __init__(self) -> None:
        self._waiting: deque[Arrival] = deque()
        self._bytes = 0
        self._behind = False
        self._needs_keyframe = False
        self._changed = threading.Condition()

    def put(self, arrival: Arrival) -> int:
        """Add a packet, and return how many were thrown away to stay within the bounds."""
        with self._changed:
            dropped = 0
            if self._delay(arrival.time) > MAX_DELAY or self._bytes > MAX_BYTES:
                dropped = len(self._pop(len(self._waiting)))
                self._needs_keyframe = True
            if self._needs_keyframe and not arrival.packet.is_keyframe:
                return dropped + 1
            self._needs_keyframe = False
            self._waiting.append(arrival)
            self._bytes += arrival.packet.size
            self._changed.notify()
            return dropped

    def take(self, timeout: float) -> list[Arrival]:
        """The next packet; or, from falling behind until catching up, all that are waiting."""
        with self._changed:
            if not self._waiting:
                self._behind = False
                if not self._changed.wait_for(lambda: self._waiting, timeout):
                    return []
            self._behind |= self._delay(time.monotonic()) > PATIENCE
            return self._pop(len(self._waiting) if self._behind else 1)

    def _delay(self, now: float) -> float:
        return now - self._waiting[0].time if self._waiting else 0.0

    def _pop(self, count: int) -> list[Arrival]:
        arrivals = [self._waiting.popleft() for _ in range(count)]
        self._bytes -= sum(arrival.packet.size for arrival in arrivals)
        return arrivals
