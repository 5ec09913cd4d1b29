"""masks.mkv: lossless masks with the source's timestamps."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from gpu_ikl.frame import Frame

FORMAT_VERSION = 1
# FFV1's cheapest and, on masks, smallest settings. Every frame is a key frame. Lossless H.264
# takes a third of the time, but OpenCV reads it back inexactly at odd heights.
_FFV1_OPTIONS = {"level": "1", "coder": "rice", "context": "0", "g": "1"}


class MaskWriter:
    def __init__(self, path: Path, first: Frame, frame_rate: Fraction) -> None:
        self._container = av.open(
            f"file:{path}", "w", format="matroska", container_options={"fflags": "+bitexact"}
        )
        self._container.metadata["GPU_IKL_MASKS_VERSION"] = str(FORMAT_VERSION)
        stream = self._container.add_stream("ffv1", frame_rate, options=dict(_FFV1_OPTIONS))
        stream.cctx.width, stream.cctx.height = first.size
        stream.cctx.pix_fmt = "gray"
        stream.cctx.time_base = Frame.time_base
        self._stream = stream
        self._duration = round(1 / frame_rate / Frame.time_base)
        self._last_mask = np.empty(0, np.uint8)
        self._last_code = b""

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        """Append the H×W uint8 mask of `frame`. The caller must not change it afterwards."""
        if not np.array_equal(mask, self._last_mask):  # a quiet scene is encoded once
            (encoded,) = self._stream.encode(av.VideoFrame.from_numpy_buffer(mask, "gray"))
            self._last_mask, self._last_code = mask, bytes(encoded)
        packet = av.Packet(self._last_code)
        packet.stream = self._stream
        packet.time_base = frame.time_base
        packet.pts = packet.dts = frame.pts
        packet.duration = self._duration
        packet.is_keyframe = True
        self._container.mux(packet)

    def close(self) -> None:
        self._container.close()
