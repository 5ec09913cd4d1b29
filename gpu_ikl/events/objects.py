"""The objects in one mask. They are grouped on a coarse grid, but every pixel is counted."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from gpu_ikl.events.settings import EventSettings

CELL = 8  # so that one row of a cell is one 64-bit word
_ADD_BYTES = np.uint64(0x0101010101010101)  # a product with this has the sum of bytes on top


class Box(NamedTuple):
    """An object's bounds and area in pixels, and the include zones that it touches."""

    x: int
    y: int
    width: int
    height: int
    area: int
    zones: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return {"box": list(self[:4]), "area": self.area, "zones": list(self.zones)}


class ObjectFinder:
    """For masks of one `shape`. Zones in pixels refer to a picture of `zone_shape`."""

    def __init__(
        self, settings: EventSettings, shape: tuple[int, ...], zone_shape: tuple[int, ...]
    ) -> None:
        self.shape = shape
        self._min_size = settings.min_size
        self._included: dict[str, np.ndarray] = {}
        excluded = np.zeros(shape, bool)
        for zone in settings.zones:
            inside = zone.draw(shape, zone_shape)
            if zone.kind == "exclude":
                excluded |= inside
            else:
                self._included[zone.name] = inside | self._included.get(zone.name, False)
        if self._included:
            excluded |= ~np.any(list(self._included.values()), axis=0)
        # Foreground is what exceeds this: only 255 exceeds 254, and nothing exceeds 255.
        self._limit = excluded + np.uint8(254) if settings.zones else np.uint8(254)
        self._foreground = np.zeros([side + -side % CELL for side in shape], bool)

    def find(self, mask: np.ndarray) -> list[Box]:
        """The objects of an H×W uint8 mask, largest first. Pieces in touching cells are one."""
        foreground = self._foreground[: mask.shape[0], : mask.shape[1]]
        np.greater(mask, self._limit, out=foreground)
        words = self._foreground.view(np.uint64)
        columns = words.reshape(-1, CELL, words.shape[1]).sum(1)
        counts = (columns * _ADD_BYTES >> 56).astype(np.uint8)
        outlines, _ = cv2.findContours(counts, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        boxes = [self._measure(outline, counts, foreground) for outline in outlines]
        boxes = [box for box in boxes if max(box.width, box.height) >= self._min_size]
        return sorted(boxes, key=lambda box: -box.area)

    def _measure(self, outline: np.ndarray, counts: np.ndarray, foreground: np.ndarray) -> Box:
        left, top, columns, rows = cv2.boundingRect(outline)
        own = np.zeros((rows, columns), np.uint8)
        cv2.fillPoly(own, [outline], (255,), offset=(-left, -top))
        area = int(cv2.sumElems(own & counts[top : top + rows, left : left + columns])[0])
        left, top = left * CELL, top * CELL
        crop = np.s_[top : top + rows * CELL, left : left + columns * CELL]
        pixels = foreground[crop]
        x, y, width, height = cv2.boundingRect(pixels.view(np.uint8))
        zones = tuple(name for name, zone in self._included.items() if (pixels & zone[crop]).any())
        return Box(left + x, top + y, width, height, area, zones)
