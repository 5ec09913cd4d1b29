"""Objects followed from frame to frame: how long each lasts, and whether it travels."""

from dataclasses import dataclass
from math import hypot
from typing import NamedTuple, Self

import numpy as np

from gpu_ikl.events.objects import Box

MAX_OBJECTS = 64  # of a frame, the largest; bounds the cost of snow
MAX_UNSEEN = 2  # frames that a track may be missed in
TOP_SPEED = 3.0  # picture heights a second
STEADY_AREA = 1.5  # an object whose area changes by more has split, merged or been mistaken
MIN_STEPS = 4  # a traveller has moved in this many frames ...
MIN_TRAVEL = 0.03  # ... by this share of the picture's height
MIN_STRAIGHTNESS = 0.7  # ... and of the length of its path


class Moment(NamedTuple):
    tick: int  # counts the masks, whatever the frames' numbers
    frame: int
    time_s: float


@dataclass(frozen=True)
class Motion:
    """What one or more objects did over a stretch of time."""

    first: Moment
    last: Moment
    edges: tuple[int, int, int, int]  # left, top, right, bottom
    peak: Box
    peak_frame: int
    zones: frozenset[str]

    @classmethod
    def of(cls, box: Box, now: Moment) -> Self:
        return cls(now, now, _edges(box), box, now.frame, frozenset(box.zones))

    def joined(self, other: "Motion") -> "Motion":
        a, b = self.edges, other.edges
        larger = other if other.peak.area > self.peak.area else self
        return Motion(
            min(self.first, other.first),
            max(self.last, other.last),
            (min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])),
            larger.peak,
            larger.peak_frame,
            self.zones | other.zones,
        )


class Track:
    """One object."""

    def __init__(self, box: Box, now: Moment) -> None:
        self.box = box
        self.motion = Motion.of(box, now)
        self.travels = False
        self.counts = False  # as motion; the tracker decides
        self._right = self._down = self._steps = 0
        self._path = 0.0

    def is_lost(self, now: Moment) -> bool:
        return now.tick - self.motion.last.tick > MAX_UNSEEN

    def extend(self, box: Box, now: Moment, picture_height: int) -> None:
        old, self.box = self.box, box
        self.motion = self.motion.joined(Motion.of(box, now))
        if self.travels or not 1 / STEADY_AREA < box.area / old.area < STEADY_AREA:
            return
        right = _shift(box.x - old.x, box.width - old.width)
        down = _shift(box.y - old.y, box.height - old.height)
        self._right += right
        self._down += down
        self._steps += bool(right or down)
        self._path += hypot(right, down)
        least = max(MIN_TRAVEL * picture_height, MIN_STRAIGHTNESS * self._path)
        self.travels = self._steps >= MIN_STEPS and hypot(self._right, self._down) >= least


def follow(tracks: list[Track], boxes: list[Box], now: Moment, picture_height: int) -> None:
    """Give each track the box most like its last, best pairs first; other boxes start tracks."""
    unclaimed = dict(enumerate(boxes[:MAX_OBJECTS]))
    waiting = dict(enumerate(track for track in tracks if not track.is_lost(now)))
    if waiting and unclaimed:
        old = np.array([_edges(track.box) for track in waiting.values()])[:, None]
        new = np.array([_edges(box) for box in unclaimed.values()])
        waits = [[now.time_s - track.motion.last.time_s] for track in waiting.values()]
        gap = np.maximum(old[..., :2] - new[:, 2:], new[:, :2] - old[..., 2:]).max(2)
        rows, columns = np.nonzero(gap <= np.multiply(waits, TOP_SPEED * picture_height))
        order = abs(old - new).sum(2)[rows, columns].argsort(kind="stable")
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row in waiting and column in unclaimed:
                waiting.pop(row).extend(unclaimed.pop(column), now, picture_height)
    tracks.extend(Track(box, now) for box in unclaimed.values())


def _edges(box: Box) -> tuple[int, int, int, int]:
    return box.x, box.y, box.x + box.width, box.y + box.height


def _shift(near_edge: int, growth: int) -> int:
    """How far both of two opposite edges moved the same way: growing is not travelling."""
    far_edge = near_edge + growth
    return min(near_edge, far_edge, key=abs) if near_edge * far_edge > 0 else 0
