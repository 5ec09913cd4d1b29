"""The peers of the commands, as plain OpenCV loops with MOG2.

`python -m bench.opencv_loop run VIDEO MASKS.mkv`, or `evaluate VIDEO GROUNDTRUTH.mkv`.
"""

import sys
from collections.abc import Iterator

import cv2
import numpy as np


def frames(path: str) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(path)
    while (frame := capture.read()[1]) is not None:
        yield frame


def run(video: str, masks: str) -> None:
    model, writer = cv2.createBackgroundSubtractorMOG2(), None
    for frame in frames(video):
        mask = model.apply(frame)
        codec = cv2.VideoWriter.fourcc(*"FFV1")
        writer = writer or cv2.VideoWriter(masks, codec, 30, mask.shape[::-1], isColor=False)
        writer.write(mask)
    writer.release()


def evaluate(video: str, truth: str) -> None:
    model, counts = cv2.createBackgroundSubtractorMOG2(), np.zeros(3)
    for frame, labels in zip(frames(video), frames(truth), strict=True):
        found, labels = model.apply(frame) == 255, labels[..., 0]
        objects, ground = labels == 255, labels <= 50
        counts += [np.count_nonzero(part) for part in (found & objects, found & ground, objects)]
    print(2 * counts[0] / counts.sum())


if __name__ == "__main__":
    {"run": run, "evaluate": evaluate}[sys.argv[1]](*sys.argv[2:])
