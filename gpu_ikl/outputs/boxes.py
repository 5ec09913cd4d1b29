"""boxes.jsonl: one line for each frame. Fields may be added, but none changes or goes."""

import json
from collections.abc import Iterable
from typing import TextIO

from gpu_ikl.events import Box


def write_boxes(file: TextIO, frame_number: int, time_s: float, boxes: Iterable[Box]) -> None:
    line = {"frame": frame_number, "time_s": time_s, "boxes": [box.as_dict() for box in boxes]}
    file.write(json.dumps(line) + "\n")
