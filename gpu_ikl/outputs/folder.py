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
_NAMES = (MASKS, OVERLAY, EVENTS, BOXES, SUMMARY)
_EVENT_FILE = re.compile(r"event-[0-9]{4,}\.(mp4|jpg)")


def is_result_name(name: str) -> bool:
    return name in _NAMES or bool(_EVENT_FILE.fullmatch(name))


def results_in(folder: Path) -> list[Path]:
    """The files of `folder` that have the name of a result, with the summary last."""
    of_events = sorted(p for p in folder.glob("event-*") if _EVENT_FILE.fullmatch(p.name))
    named = (folder / name for name in _NAMES)
    return of_events + [path for path in named if path.exists()]


def check_not_a_result(source: Path, folder: Path) -> None:
    """Raise InputError if results written to `folder` would replace `source`."""
    if source.resolve() in results_in(folder.resolve()):
        raise InputError(f"{source}: the results would replace it; choose another folder")


def flush_files(folder: Path) -> None:
    """Wait until the files of `folder` are on disk."""
    for path in folder.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _check_vacant(folder: Path) -> None:
    """Raise InputError if `folder` holds results."""
    if taken := [path.name for path in results_in(folder)]:
        raise InputError(
            f"{folder} already holds {'..., ' * (len(taken) > 5)}{', '.join(taken[-5:])}; "
            "choose another folder, or pass --overwrite to replace them"
        )


@contextmanager
def staged_results(folder: Path, overwrite: bool, scratch_in: Path | None = None) -> Iterator[Path]:
    """Give a scratch folder whose files replace the results in `folder` if the block succeeds.

    The old summary goes first and the new one comes last, so a summary always describes the
    files beside it. The scratch folder lies in `scratch_in`, or else in `folder`.
    """
    if not overwrite:
        _check_vacant(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix="unfinished-", dir=scratch_in or folder)
    except OSError as error:
        raise InputError(f"{folder}: cannot write results here: {error.strerror}") from error
    with scratch:
        yield Path(scratch.name)
        flush_files(Path(scratch.name))  # before the old ones go
        if not overwrite:  # another run may have finished meanwhile
            _check_vacant(folder)
        for old in reversed(results_in(folder)):
            old.unlink()
        for new in results_in(Path(scratch.name)):
            new.replace(folder / new.name)
