"""The files of a result. docs/results.md describes their formats."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outputs:
    """The files to write besides events.csv and summary.json."""

    masks: bool = True
    overlay: bool = False
    boxes: bool = False
    clips: bool = False  # and thumbnails
