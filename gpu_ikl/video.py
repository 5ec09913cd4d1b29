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
from av.stream import Disposition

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
            and stream.codec_context is not None
            and stream.codec_context.name not in _TEXT_CODECS
        ]
        if not streams:
            raise InputError(f"{path}: the file holds no video that can be decoded")
        best = container.streams.best("video")
        stream = next((stream for stream in streams if stream is best), streams[0])
        stream.thread_type = "AUTO"
        self._container, self._stream = container, stream
        self._timed = not container.format.flags & av.format.Flags.no_timestamps.value
        stated = (self._timed and stream.average_rate) or stream.guessed_rate
        super().__init__(path, frame_rate or stated or DEFAULT_FRAME_RATE, stream.frames or None)
        self._check_size(stream.width, stream.height)

    def _pictures(self) -> Iterator[_Stamped]:
        for packet in self._packets():
            try:
                pictures = self._stream.decode(packet)
            except av.FFmpegError:
                self.irregularities.damaged_frames += 1
                continue
            for picture in pictures:
                self.irregularities.damaged_frames += picture.is_corrupt
                ticks = picture.best_effort_timestamp if self._timed else None
                yield picture, None if ticks is None else ticks * self._stream.time_base

    def _packets(self) -> Iterator[av.Packet | None]:
        """The stream's packets, then None, which drains the decoder."""
        try:
            for packet in self._container.demux(self._stream):
                if packet.size:
                    yield packet
        except av.FFmpegError:
            self.irregularities.ended_early = True
        yield None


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
        container = av.open(f"file:{path}", metadata_errors="replace")
    except av.FFmpegError as error:
        cause = "" if isinstance(error, OSError) else "not a video, or its header is missing: "
        raise InputError(f"{path}: {cause}{error.strerror}") from error
    with container:
        yield _VideoFile(path, container, frame_rate)
