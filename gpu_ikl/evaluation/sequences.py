"""Reading one labelled sequence: its frames, each paired by number with its ground truth."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from gpu_ikl.errors import InputError
from gpu_ikl.evaluation.labels import LabelReader, grey, read_grey, read_scored_range
from gpu_ikl.evaluation.metrics import Truth
from gpu_ikl.image_folder import list_images
from gpu_ikl.planes import Planes
from gpu_ikl.video import Frame, Source, open_source

_Labelled = tuple[int, Frame, np.ndarray | None]  # a frame, its number and its H×W labels


@dataclass(frozen=True)
class Files:
    """Where a sequence's parts are."""

    input: Path
    groundtruth: Path
    region: Path | None
    scored_range: Path | None


@dataclass(frozen=True)
class Sample:
    number: int
    image: Planes | np.ndarray  # what the model is given
    bgr: Callable[[], np.ndarray]  # H×W×3 uint8, converted on demand
    truth: Truth | None  # None if the frame is not scored


@dataclass(frozen=True)
class Sequence:
    name: str
    category: str
    size: tuple[int, int]  # height, width
    frame_rate: Fraction
    expected_frames: int | None
    samples: Callable[[], Iterator[Sample]]  # each call reads from the start


def open_sequence(name: str, category: str, files: Files) -> Sequence:
    """Check all that is cheap to check, so that a long evaluation fails before it starts."""
    if files.input.is_dir() != files.groundtruth.is_dir():
        raise InputError(
            f"{files.input.parent}: {files.input.name} and {files.groundtruth.name} must be two "
            "folders of numbered images or two videos"
        )
    with open_source(files.input) as source:
        size = next(iter(source)).size[::-1]
    region = read_grey(files.region) if files.region else None
    if region is not None and region.shape != size:
        # CDnet's labels mark the outside of the region themselves.
        logging.getLogger(__name__).warning(
            "%s is %s but the frames are %s, so the labels alone say what is scored",
            *(files.region, _describe(region.shape), _describe(size)),
        )
        region = None
    scored = read_scored_range(files.scored_range)

    expected_frames = source.expected_frames
    pairs = partial(_pair_videos, files, scored)
    if files.input.is_dir():
        images, labels = _match_images(files, scored)
        expected_frames = len(images)
        pairs = partial(_pair_images, files.input, images, labels)

    def samples() -> Iterator[Sample]:
        reader = LabelReader(files.groundtruth, region)
        for number, frame, labels in pairs():
            if labels is not None and labels.shape != size:
                raise InputError(
                    f"{files.groundtruth}: the labels of frame {number} are "
                    f"{_describe(labels.shape)} but the frames are {_describe(size)}"
                )
            truth = None if labels is None else reader.truth(labels)
            yield Sample(number, frame.planes, cache(frame.bgr), truth)
        reader.check()

    return Sequence(name, category, size, source.frame_rate, expected_frames, samples)


def _match_images(files: Files, scored: range) -> tuple[dict[int, Path], dict[int, Path]]:
    """The frames up to the last scored one, and the scored labels, by number."""
    images = _numbered(files.input)
    labels = {n: path for n, path in _numbered(files.groundtruth).items() if n in scored}
    if not labels:
        raise InputError(f"{files.scored_range}: no frame in this range has ground truth")
    if orphans := labels.keys() - images.keys():
        raise InputError(
            f"{labels[min(orphans)]}: {files.input} has no frame numbered {min(orphans)}; "
            "frames and ground truth must share one numbering"
        )
    last = max(labels)
    return {n: path for n, path in images.items() if n <= last}, labels


def _numbered(folder: Path) -> dict[int, Path]:
    """A folder's images, in the order in which they play, by the last number in their names."""
    images: dict[int, Path] = {}
    previous = -1
    for path in list_images(folder)[0]:
        numbers = re.findall(r"\d+", path.stem)
        if not numbers or int(numbers[-1]) <= previous:
            raise InputError(f"{path}: the last number in each name must be its frame's number")
        previous = int(numbers[-1])
        images[previous] = path
    return images


def _pair_images(
    folder: Path, images: dict[int, Path], labels: dict[int, Path]
) -> Iterator[_Labelled]:
    with open_source(folder) as source:
        frames = iter(source)
        for number, path in images.items():
            frame = next(frames, None)
            if frame is None or source.irregularities.damaged_frames:
                raise InputError(f"{path}: the image is damaged")
            yield number, frame, read_grey(labels[number]) if number in labels else None


def _pair_videos(files: Files, scored: range) -> Iterator[_Labelled]:
    with open_source(files.input) as frames, open_source(files.groundtruth) as labels:
        for number, (frame, label) in enumerate(zip_longest(frames, labels), start=1):
            _refuse_damage(frames, number)
            _refuse_damage(labels, number)
            if frame is None or label is None:
                short, long = (frames, labels) if frame is None else (labels, frames)
                raise InputError(
                    f"{short.path}: it ends after {number - 1} frames but {long.path.name} goes "
                    "on; each frame needs one image of labels, all 85 if it is not scored"
                )
            if number < scored.stop:
                yield number, frame, grey(label) if number in scored else None


def _refuse_damage(source: Source, number: int) -> None:
    """A lost frame would pair every later one with another frame's labels."""
    if source.irregularities.damaged_frames:
        raise InputError(f"{source.path}: the video is damaged near frame {number}")


def _describe(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}×{shape[0]}"
