"""Frames from a video file or a folder of images, and a record of what was wrong with it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from gpu_ikl.ending import Ending
from gpu_ikl.errors import InputError
from gpu_ikl.frame import Frame, Layout
from gpu_ikl.image_folder import list_images, read_image
from gpu_ikl.timeline import Timeline

__all__ = ["Frame", "Irregularities", "Source", "open_source"]

DEFAULT_FRAME_RATE = Fraction(25)
MAX_PIXELS = 1 << 27  # four times 8K
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg can play text files as video

_Stamped = tuple[av.VideoFrame, Fraction | None]  # a picture and its time in seconds


@dataclass(frozen=True)
class SizeChange:
    frame: int
    width: int
    height: int


@dataclass
class Irregularities:
    """What reading has met so far."""

    ended_early: bool = False
    damaged_frames: int = 0  # skipped, or patched up by the decoder
    repaired_timestamps: int = 0
    size_changes: list[SizeChange] = field(default_factory=list)
    ignored_images: list[str] = field(default_factory=list)


class Source(ABC):
    """Frames in presentation order. Iterate once; at least one frame comes, or an InputError."""

    def __init__(self, path: Path, frame_rate: Fraction, frame_count: int | None) -> None:
        self.path = path
        self.frame_rate = frame_rate
        self.frame_count = frame_count  # as declared; fewer may be readable
        self.expected_frames = frame_count  # an estimate, for showing progress
        self.irregularities = Irregularities()

    def __iter__(self) -> Iterator[Frame]:
        timeline = Timeline(self.frame_rate)
        previous: Frame | None = None
        for index, (picture, stamp) in enumerate(self._pictures()):
            self._check_size(picture.width, picture.height)
            layout = previous.layout if previous else Layout.of(picture)
            frame = Frame(picture, layout, round(timeline.place(stamp) / Frame.time_base))
            self.irregularities.repaired_timestamps = timeline.repairs
            if previous and frame.native_size != previous.native_size:
                self.irregularities.size_changes.append(SizeChange(index, *frame.native_size))
            previous = frame
            yield frame
        if previous is None:
            raise InputError(f"{self.path}: no frame could be decoded")

    @abstractmethod
    def _pictures(self) -> Iterator[_Stamped]: ...

    def _check_size(self, width: int, height: int) -> None:
        if width * height > MAX_PIXELS:
            raise InputError(
                f"{self.path}: frames of {width}×{height} are over the limit of "
                f"{MAX_PIXELS:,} pixels"
            )


class _ImageFolder(Source):
    def __init__(self, path: Path, frame_rate: Fraction | None) -> None:
        self._images, strays = list_images(path)
        super().__init__(path, frame_rate or DEFAULT_FRAME_RATE, len(self._images))
        self.irregularities.ignored_images = [stray.name for stray in strays]

    def _pictures(self) -> Iterator[_Stamped]:
        for index, image in enumerate(self._images):
            if picture := read_image(image):
                yield picture, index / self.frame_rate
            else:
                self.irregularities.damaged_frames += 1


class _VideoFile(Source):
    def __init__(self, path: Path, container: InputContainer, frame_rate: Fraction | None) -> None:
        streams = [
            stream
            for stream in container.streams.video
            if Disposition.attached_pic not in stream.disposition
            and stream.cctx is not None
            and stream.cctx.name not in _TEXT_CODECS
        ]
        if not streams:
            raise InputError(f"{path}: the file holds no video that can be decoded")
        best = container.streams.best("video")
        stream = next((stream for stream in streams if stream is best), streams[0])
        # Frame threads cost a fifth more CPU time, and lose the frames after damage near the end.
        stream.cctx.thread_type = "SLICE"
        self._container, self._stream = container, stream
        self._timed = Flags.no_timestamps not in Flags(container.format.flags)
        stated = (self._timed and stream.average_rate) or stream.guessed_rate
        rate = frame_rate or (Fraction(stated.num, stated.den) if stated else DEFAULT_FRAME_RATE)
        super().__init__(path, rate, stream.frames or None)
        seconds = Fraction(container.duration or 0, av.time_base)
        self.expected_frames = self.frame_count or round(seconds * self.frame_rate) or None
        self._check_size(stream.cctx.width, stream.cctx.height)

    def _pictures(self) -> Iterator[_Stamped]:
        ending = Ending(self._container, self._stream)
        for packet in self._packets(ending):
            try:
                pictures = self._stream.decode(packet)
                damaged = sum(picture.is_corrupt for picture in pictures)
            except av.FFmpegError:
                pictures, damaged = [], 1
            lacks_data = packet is not None and packet.is_corrupt
            self.irregularities.damaged_frames += max(damaged, lacks_data)
            if pictures or damaged:
                ending.is_damaged = bool(damaged)
            for picture in pictures:
                yield picture, self._stamp(picture)
        self.irregularities.ended_early = ending.is_early()

    def _packets(self, ending: Ending) -> Iterator[av.Packet | None]:
        """The video's packets, then None, which drains the decoder."""
        try:
            for packet in self._container.demux():
                if packet.size and ending.admit(packet) and packet.stream is self._stream:
                    yield packet
        except av.FFmpegError:
            ending.is_cut = True
        yield None

    def _stamp(self, picture: av.VideoFrame) -> Fraction | None:
        is_avi = self._container.format.name == "avi"  # which stores no presentation times
        ticks = picture.dts if is_avi else picture.best_effort_timestamp
        if not self._timed or ticks is None or not self._stream.time_base:
            return None
        return ticks * self._stream.time_base


@contextmanager
def open_source(
    path: str | os.PathLike[str], frame_rate: Fraction | None = None
) -> Iterator[Source]:
    """Open a video file or a folder of images.

    `frame_rate` replaces the rate that the source states. It times only the frames that have no
    timestamps of their own.
    """
    path = Path(path)
    if path.is_dir():
        yield _ImageFolder(path, frame_rate)
        return
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    try:
        # With "file:", a colon in the name is not taken for a protocol.
        container = av.open(f"file:{path}")
    except av.FFmpegError as error:
        cause = "" if isinstance(error, OSError) else "not a video, or its header is missing: "
        raise InputError(f"{path}: {cause}{error.strerror}") from error
    with container:
        yield _VideoFile(path, container, frame_rate)
