"""Whether a video file ends early. FFmpeg reports a plain end of file either way."""

from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer

from gpu_ikl.losses import MATROSKA_FRAMING, loss_check, packet_end

# Where the last two packets of MPEG-TS have their sync bytes, with 188, 192 or 204 bytes each.
_SYNC_BYTE, _SYNC_PLACES = 0x47, ((-376, -188), (-380, -188), (-408, -204))
_SLACK_FRAMES = Fraction(3, 2)  # headers round, and the last frame's duration may be unknown


class Ending:
    """Compares the packets that were read with what the container promises."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._file_size = container.size or 0  # a pipe has none
        self._video_packets = 0
        self._follows_loss, self._has_lost = loss_check(container, stream), False
        self._last_video = av.Packet()
        self._last_end = 0  # in the file, of the packet that lies furthest
        self._seconds_reached = Fraction(0)  # by any track
        self.is_cut = False  # reading broke off
        self.is_damaged = False  # the latest frame did not decode cleanly

    def admit(self, packet: av.Packet) -> bool:
        """Take note of a packet of any track. False if the file ends inside it.

        The first video packet after lost data is marked corrupt, as some demuxers do themselves.
        """
        if packet.is_corrupt and 0 < self._file_size <= (packet.pos or 0) + packet.size:
            self.is_cut = True
            return False
        self._has_lost |= self._follows_loss(packet)
        if packet.stream is self._stream:
            packet.is_corrupt |= self._has_lost
            self._has_lost = False
            self._video_packets += 1
            self._last_video = packet
        self._last_end = packet_end(packet, self._last_end)
        if packet.pts is not None:
            end = (packet.pts + (packet.duration or 0)) * packet.time_base
            sound = packet.stream and packet.stream.cctx
            if isinstance(sound, av.AudioCodecContext) and sound.sample_rate:
                # The stated length counts the encoder's delay; timestamps do not.
                end += Fraction(sound.initial_padding, sound.sample_rate)
            self._seconds_reached = max(self._seconds_reached, end)
        return True

    def is_early(self) -> bool:
        """The verdict, once every packet has been read."""
        if self.is_cut:
            return True
        match self._container.format.name.split(",")[0]:
            case "mov" if self._ends_in_zeros():
                return True
            case "mov":  # the index follows edit lists and fragments; the frame count does not
                return self._video_packets < sum(bool(e.size) for e in self._stream.index_entries)
            case "avi":  # counts the empty frames that stand for dropped ones, too
                frame_ticks = 1 / (self._frame_rate * (self._stream.time_base or 1))
                missing = self._stream.frames - (self._last_video.dts or 0)
                return missing > 2 * _SLACK_FRAMES * frame_ticks
            case "matroska" | "flv" if self._container.duration:
                promised = Fraction(self._container.duration, av.time_base)
                return promised - self._seconds_reached > _SLACK_FRAMES / self._frame_rate
            case "matroska" if self._file_size - self._last_end > MATROSKA_FRAMING:
                return True  # part of a packet is left over
            case "mpegts" if self._file_size:
                return self.is_damaged or not self._ends_in_sync()
        return self.is_damaged  # no length is stated

    def _ends_in_zeros(self) -> bool:
        """An interrupted copy or download can have its full size, with nothing in the rest."""
        return self._stream.cctx.name != "rawvideo" and not any(bytes(self._last_video))

    def _ends_in_sync(self) -> bool:
        """Whether MPEG-TS ends in whole packets. Its size cannot tell: it may begin inside one."""
        length = -_SYNC_PLACES[-1][0]
        with Path(self._container.name.removeprefix("file:")).open("rb") as file:
            file.seek(max(0, self._file_size - length))
            tail = file.read(length).rjust(length)
        return any(tail[first] == tail[last] == _SYNC_BYTE for first, last in _SYNC_PLACES)

    @property
    def _frame_rate(self) -> Fraction:
        return Fraction(1) * (self._stream.guessed_rate or 1)
