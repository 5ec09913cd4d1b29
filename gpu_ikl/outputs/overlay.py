"""overlay.mp4: the source with its objects outlined."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from gpu_ikl.frame import Frame
from gpu_ikl.outputs.playable import PlayableWriter

_OUTLINE_BGR = (0, 255, 0)


def draw_outlines(image: np.ndarray, mask: np.ndarray) -> None:
    """Outline the foreground of an H×W mask on an H×W×3 BGR image, in place."""
    foreground = (mask == 255).view(np.uint8)
    contours, _ = cv2.findContours(foreground, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(image, contours, -1, _OUTLINE_BGR, max(2, min(mask.shape) // 360))


class OverlayWriter:
    def __init__(self, path: Path, first: Frame, frame_rate: Fraction) -> None:
        self._video = PlayableWriter(path, first.size, frame_rate)
        self._start = first.seconds
        # Deep grey, such as thermal video, often uses too narrow a band to be seen as it is.
        is_deep_grey = first.layout.grey and first.layout.bits > 8
        self._grey_band = np.percentile(first.planes.luma, (0.1, 99.9)) if is_deep_grey else None

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        """Append `frame` with the outlines of its H×W mask."""
        image = self._visible(frame)
        draw_outlines(image, mask)
        self._video.write(image, frame.seconds - self._start)

    def close(self) -> None:
        self._video.close()

    def _visible(self, frame: Frame) -> np.ndarray:
        if self._grey_band is None:
            return frame.bgr()
        grey = np.interp(frame.planes.luma, self._grey_band, (0, 255)).astype(np.uint8)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
