"""From a source to a folder of results."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gpu_ikl.errors import InputError
from gpu_ikl.events import Event, EventSettings, EventTracker, Notice
from gpu_ikl.outputs.boxes import write_boxes
from gpu_ikl.outputs.clips import write_clips
from gpu_ikl.outputs.event_table import write_event_table
from gpu_ikl.outputs.folder import (
    BOXES,
    EVENTS,
    MASKS,
    OVERLAY,
    SUMMARY,
    results_in,
    staged_results,
)
from gpu_ikl.outputs.masks import MaskWriter
from gpu_ikl.outputs.overlay import OverlayWriter
from gpu_ikl.outputs.summary import SceneChange, SourceFacts, Summary
from gpu_ikl.stages import read_ahead, write_behind
from gpu_ikl.video import Frame, Source, open_source

if TYPE_CHECKING:
    from gpu_ikl.subtractor import BackgroundSubtractor

ModelFactory = Callable[[], "BackgroundSubtractor"]

MIN_FRAMES = 8  # in fewer, a moving object passes for background and the clip would seem still


@dataclass(frozen=True)
class Outputs:
    """The files to write besides events.csv and summary.json."""

    masks: bool = True
    overlay: bool = False
    boxes: bool = False
    clips: bool = False  # and thumbnails


def process(
    source: Source,
    new_model: ModelFactory,
    folder: Path,
    *,
    events: EventSettings = EventSettings(),  # noqa: B008 (frozen)
    outputs: Outputs = Outputs(),
    overwrite: bool = False,
    on_frame: Callable[[], object] = lambda: None,
) -> Summary:
    """Write the results of `source` to `folder`. After an exception, its files are as they were."""
    if source.path.resolve() in results_in(folder.resolve()):
        raise InputError(f"{source.path}: the results would replace it; choose another folder")
    if outputs.clips and not (source.path.is_file() or source.path.is_dir()):
        raise InputError(f"{source.path}: clips need a source that can be read twice, not a pipe")
    writers: dict[str, type[MaskWriter | OverlayWriter]] = {}
    if outputs.masks:
        writers[MASKS] = MaskWriter
    if outputs.overlay:
        writers[OVERLAY] = OverlayWriter

    with staged_results(folder, overwrite) as scratch:
        detector = Detector(new_model, events)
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
            if outputs.boxes:
                lines = stages.enter_context((scratch / BOXES).open("w", newline="\n"))
            for last, mask in detector.masks(chain(opening, frames)):
                for queue in queues:
                    queue(last, mask)
                if outputs.boxes:
                    write_boxes(lines, detector.frames - 1, last.seconds, detector.tracker.boxes)
                on_frame()
        elapsed = time.perf_counter() - started

        write_event_table(scratch / EVENTS, detector.events)
        if outputs.clips:  # read again: holding frames until their event is known has no bound
            with open_source(source.path, source.frame_rate) as again:
                write_clips(again, detector.events, scratch)

        settings = asdict(detector.model.settings)
        del settings["streams"]  # a source is one camera
        summary = Summary(
            complete=not source.irregularities.ended_early,
            frames=detector.frames,
            frames_with_foreground=detector.frames_with_foreground,
            events=len(detector.events),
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
            event_settings=asdict(events),
            elapsed_s=round(elapsed, 3),
            frames_per_second=round(detector.frames / elapsed, 1),
            files=[path.name for path in results_in(scratch)],
        )
        summary.write(scratch / SUMMARY)
    return summary


def _with_planes(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Convert pixel formats here, on the reading thread; a frame keeps its planes."""
    return (frame for frame in frames if frame.planes)


class Detector:
    """Runs a model over a recording, and keeps count of what it finds."""

    def __init__(self, new_model: ModelFactory, events: EventSettings) -> None:
        self._new_model = new_model
        self.model = new_model()
        self.tracker = EventTracker(events)
        self.events: list[Event] = []
        self.frames = 0
        self.frames_with_foreground = 0
        self.short_warmup = False
        self.scene_changes: list[SceneChange] = []
        self._restarts = 0

    def masks(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        """Each frame with its H×W mask. `events` is complete after the last."""
        for frame in self._primed(frames):
            changes = self.model.scene_changes
            mask = self.model.apply(frame.planes)
            if self.model.scene_changes > changes:
                self.scene_changes.append(SceneChange(self.frames, frame.seconds))
            upsets = len(self.scene_changes) + self._restarts
            self._keep(self.tracker.update(mask, self.frames, frame.seconds, upsets))
            self.frames += 1
            self.frames_with_foreground += bool(mask.max() == 255)
            yield frame, mask
        self._keep(self.tracker.finish())

    def _keep(self, notices: list[Notice]) -> None:
        self.events += [event for kind, event in notices if kind == "end"]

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
                    self._restarts += 1
                    self.model.prime([frame.planes for frame in head])
                yield from _drain(head)
            yield from stretch  # noqa: B031 (the rest of it)


def _drain(frames: deque[Frame]) -> Iterator[Frame]:
    """Let go of each frame as it is used."""
    while frames:
        yield frames.popleft()
