"""From a source to a folder of results."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpu_ikl.errors import InputError
from gpu_ikl.outputs.folder import MASKS, OVERLAY, RESULT_NAMES, SUMMARY, staged_results
from gpu_ikl.outputs.masks import MaskWriter
from gpu_ikl.outputs.overlay import OverlayWriter
from gpu_ikl.outputs.summary import SceneChange, SourceFacts, Summary
from gpu_ikl.stages import read_ahead, write_behind
from gpu_ikl.video import Frame, Source

if TYPE_CHECKING:
    from gpu_ikl.subtractor import BackgroundSubtractor

ModelFactory = Callable[[], "BackgroundSubtractor"]

MIN_FRAMES = 8  # in fewer, a moving object passes for background and the clip would seem still


def process(
    source: Source,
    new_model: ModelFactory,
    folder: Path,
    *,
    overlay: bool = False,
    overwrite: bool = False,
    on_frame: Callable[[], object] = lambda: None,
) -> Summary:
    """Write the results of `source` to `folder`. After an exception, its files are as they were."""
    if source.path.resolve() in [folder.resolve() / name for name in RESULT_NAMES]:
        raise InputError(f"{source.path}: the results would replace it; choose another folder")
    writers: dict[str, type[MaskWriter | OverlayWriter]] = {MASKS: MaskWriter}
    if overlay:
        writers[OVERLAY] = OverlayWriter

    with staged_results(folder, overwrite) as scratch:
        detector = _Detector(new_model)
        started = time.perf_counter()
        with ExitStack() as stages:
            frames = stages.enter_context(read_ahead(_with_planes(source)))
            opening = list(islice(frames, MIN_FRAMES))
            if len(opening) < MIN_FRAMES:
                raise InputError(
                    f"{source.path}: too short to model: {len(opening)} of the {MIN_FRAMES} "
                    "frames needed could be read"
                )
            first = last = opening[0]
            queues = []
            for name, writer_type in writers.items():
                writer = writer_type(scratch / name, first, source.frame_rate)
                stages.enter_context(closing(writer))
                queues.append(stages.enter_context(write_behind(writer.write)))
            for last, mask in detector.masks(chain(opening, frames)):
                for queue in queues:
                    queue(last, mask)
                on_frame()
        elapsed = time.perf_counter() - started

        settings = asdict(detector.model.settings)
        del settings["streams"]  # a source is one camera
        summary = Summary(
            complete=not source.irregularities.ended_early,
            frames=detector.frames,
            frames_with_foreground=detector.frames_with_foreground,
            short_warmup=detector.short_warmup,
            scene_changes=detector.scene_changes,
            source=SourceFacts(
                str(source.path.absolute()),
                *first.size,
                frame_rate=float(source.frame_rate),
                first_frame_s=first.seconds,
                last_frame_s=last.seconds,
            ),
            irregularities=source.irregularities,
            backend=detector.model.backend,
            settings=settings,
            elapsed_s=round(elapsed, 3),
            frames_per_second=round(detector.frames / elapsed, 1),
            files=list(writers),
        )
        summary.write(scratch / SUMMARY)
    return summary


def _with_planes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Convert pixel formats here, on the reading thread; a frame keeps its planes."""
    return (frame for frame in frames if frame.planes)


class _Detector:
    """Runs a model over a recording, and keeps count of what it finds."""

    def __init__(self, new_model: ModelFactory) -> None:
        self._new_model = new_model
        self.model = new_model()
        self.frames = 0
        self.frames_with_foreground = 0
        self.short_warmup = False
        self.scene_changes: list[SceneChange] = []

    def masks(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        """Each frame with its H×W mask."""
        for frame in self._primed(frames):
            changes = self.model.scene_changes
            mask = self.model.apply(frame.planes)
            if self.model.scene_changes > changes:
                self.scene_changes.append(SceneChange(self.frames, frame.seconds))
            self.frames += 1
            self.frames_with_foreground += bool(mask.max() == 255)
            yield frame, mask

    def _primed(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The same frames, looking ahead to start the model on the first of them.

        A change of resolution changes the picture's detail and often its view, so a new model
        starts there too, if the new size lasts for a whole warm-up.
        """
        frames = iter(frames)
        ahead = deque(islice(frames, self.model.warmup_frames))
        self.short_warmup = len(ahead) < self.model.warmup_frames
        self.model.prime([frame.planes for frame in ahead])
        primed_size = ahead[0].native_size
        for size, stretch in groupby(chain(_drain(ahead), frames), lambda frame: frame.native_size):
            if size != primed_size:
                head = deque(islice(stretch, self.model.warmup_frames))
                if len(head) == self.model.warmup_frames:
                    self.model, primed_size = self._new_model(), size
                    self.model.prime([frame.planes for frame in head])
                yield from _drain(head)
            yield from stretch  # noqa: B031 (the rest of it)


def _drain(frames: deque[Frame]) -> Iterator[Frame]:
    """Let go of each frame as it is used."""
    while frames:
        yield frames.popleft()
