"""A folder of results, which shows a run's files only when all of them are written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gpu_ikl.errors import InputError

MASKS = "masks.mkv"
OVERLAY = "overlay.mp4"
SUMMARY = "summary.json"
RESULT_NAMES = (MASKS, OVERLAY, SUMMARY)  # in the order of publishing


def _check_vacant(folder: Path) -> None:
    """Raise InputError if `folder` holds results."""
    if taken := [name for name in RESULT_NAMES if (folder / name).exists()]:
        raise InputError(
            f"{folder} already holds {', '.join(taken)}; "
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
        (folder / SUMMARY).unlink(missing_ok=True)
        for name in RESULT_NAMES:
            if (new := Path(scratch.name, name)).exists():
                new.replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
