"""Each video's folder: its own name, or that with a suffix where names would clash."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import sha256
from pathlib import Path

from gpu_ikl.batch.inputs import Video
from gpu_ikl.batch.report import REPORT
from gpu_ikl.errors import InputError
from gpu_ikl.outputs.folder import SUMMARY, is_result_name
from gpu_ikl.outputs.summary import read_summary


def path_digest(path: Path) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:16]


def result_folders(videos: Sequence[Video], output: Path) -> Iterator[Path]:
    """A video keeps the folder that holds its results, whichever others come and go."""
    wishes = Counter(_folded(video.name) for video in videos)
    for path, name in videos:
        plain = output / name
        suffixed = output / f"{name}-{path_digest(path)[:8]}"
        is_reserved = name.name[:1] in ("", ".") or is_result_name(name.name) or name.name == REPORT
        if is_reserved or os.path.exists(suffixed / SUMMARY):  # noqa: PTH110 (it never raises)
            yield suffixed
        elif owner := _owner(plain):
            yield plain if os.path.realpath(owner) == os.path.realpath(path) else suffixed
        else:
            yield plain if wishes[_folded(name)] == 1 else suffixed


def _folded(name: Path) -> str:
    return str(name).casefold()  # the output may lie on a file system that ignores case


def _owner(folder: Path) -> Path | None:
    """The source of the results in `folder`, unless it has been moved or deleted."""
    try:
        summary = read_summary(folder / SUMMARY)
        source = summary and Path(summary["source"]["path"])
        return source if source and source.exists() else None
    except (InputError, OSError):  # the video's own turn reports it
        return None
