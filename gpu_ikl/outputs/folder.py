"""A folder of results, which shows a run's files only when all of them are written."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gpu_ikl.errors import InputError

MASKS = "masks.mkv"
OVERLAY = "overlay.mp4"
EVENTS = "events.csv"
BOXES = "boxes.jsonl"
SUMMARY = "summary.json"
CLIP, THUMBNAIL = "event-{:04}.mp4", "event-{:04}.jpg"
_EVENT_FILE = re.compile(r"event-[0-9]{4,}\.(mp4|jpg)")


def results_in(folder: Path) -> list[Path]:
    """The files of `folder` that have the name of a result, with the summary last."""
    of_events = sorted(p for p in folder.glob("event-*") if _EVENT_FILE.fullmatch(p.name))
    named = (folder / name for name in (MASKS, OVERLAY, EVENTS, BOXES, SUMMARY))
    return of_events + [path for path in named if path.exists()]


def _check_vacant(folder: Path) -> None:
    """Raise InputError if `folder` holds results."""
    if taken := [path.name for path in results_in(folder)]:
        raise InputError(
            f"{folder} already holds {'..., ' * (len(taken) > 5)}{', '.join(taken[-5:])}; "
            "choose another folder, or pass --overwrite to replace them"
        )


@contextmanager
def staged_results(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Give a scratch folder whose files replace the results in `folder` if the block succeeds.

    The old summary goes first and the new one comes last, so a summary always describes the
    files beside it.
    """
    if not overwrite:
        _check_vacant(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix="unfinished-", dir=folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot write results here: {error.strerror}") from error
    with scratch:
        yield Path(scratch.name)
        for new in Path(scratch.name).iterdir():  # on disk before the old ones go
            with new.open("rb+") as file:
                os.fsync(file.fileno())
        if not overwrite:  # another run may have finished meanwhile
            _check_vacant(folder)
        for old in reversed(results_in(folder)):
            old.unlink()
        for new in results_in(Path(scratch.name)):
            new.replace(folder / new.name)
