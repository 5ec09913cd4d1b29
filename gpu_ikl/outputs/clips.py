"""A clip and a thumbnail for each event."""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np

from gpu_ikl.errors import InputError
from gpu_ikl.events import Event
from gpu_ikl.outputs.folder import CLIP, THUMBNAIL
from gpu_ikl.outputs.playable import PlayableWriter
from gpu_ikl.outputs.viewing import OUTLINE_BGR, Viewer, line_width
from gpu_ikl.video import Source

THUMBNAIL_SIDE = 640


def write_clips(source: Source, events: Iterable[Event], folder: Path) -> None:
    """`source` is unread, and `events` are its own, in order."""
    frames = iter(source)
    first = next(frames)
    viewer = Viewer(first)
    numbered, number = enumerate(chain([first], frames)), -1
    for event in events:
        stretch = islice(numbered, event.start_frame - number - 1, event.end_frame - number)
        path = folder / CLIP.format(event.number)
        with closing(PlayableWriter(path, first.size, source.frame_rate)) as clip:
            for number, frame in stretch:
                image = viewer.bgr(frame)
                clip.write(image, frame.seconds - event.start_s)
                if number == event.peak_frame:
                    jpeg = _thumbnail(image, event.peak_box)
                    (folder / THUMBNAIL.format(event.number)).write_bytes(jpeg)
        if number != event.end_frame:
            raise InputError(f"{source.path}: it became shorter before its clips were cut")


def _thumbnail(image: np.ndarray, box: tuple[int, int, int, int]) -> bytes:
    """A JPEG of an H×W×3 BGR image, with a frame around `box`."""
    scale = min(1, THUMBNAIL_SIDE / max(image.shape))
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    x, y, width, height = (round(value * scale) for value in box)
    line = line_width(small)  # drawn outside the box, so that it hides no small object
    corners = (x - line, y - line), (x + width + line, y + height + line)
    cv2.rectangle(small, *corners, OUTLINE_BGR, line)
    return cv2.imencode(".jpg", small)[1].tobytes()
