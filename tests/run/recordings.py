"""Small recordings with a known object, saved the way cameras and editors save them."""

from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from gpu_ikl.video import open_source

MILLISECOND = Fraction(1, 1000)
LOSSLESS = {"codec": "ffv1", "pixel_format": "bgr0"}


def scene(frames=48, size=(96, 128)):
    """BGR frames and truth masks: a bright box crosses a still texture from the first frame on."""
    rng = np.random.default_rng(0)
    height, width = size
    ground = cv2.resize(rng.uniform(50, 110, (12, 16, 3)), (width, height))
    images, truths = [], []
    for index in range(frames):
        truth = np.zeros(size, bool)
        left = width * (index * 4 % 100) // 128
        truth[height // 6 : height // 2, left : left + width * 3 // 16] = True
        image = np.where(truth[..., None], (170, 200, 220), ground)
        images.append((image + rng.normal(0, 1.5, image.shape)).astype(np.uint8))
        truths.append(truth)
    return images, truths


def write_video(
    path,
    images,
    codec="libx264",
    pixel_format="yuv420p",
    full_range=False,
    rate=25,
    times_ms=None,
    options=None,
    container_options=None,
    prepare=lambda container, stream: None,
):
    """`prepare` may add tracks or metadata before the first frame is written."""
    with av.open(f"file:{path}", "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate, options=dict(options or {}))
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = pixel_format
        is_yuv = pixel_format.startswith("yuv")
        color_range = ColorRange.JPEG if full_range or not is_yuv else ColorRange.MPEG
        stream.cctx.color_range = color_range
        time_base = MILLISECOND if times_ms else 1 / Fraction(rate)
        stream.cctx.time_base = time_base
        prepare(container, stream)
        for index, image in enumerate(images):
            picture = av.VideoFrame.from_ndarray(image, "bgr24" if image.ndim == 3 else "gray16le")
            picture = picture.reformat(
                format=pixel_format,
                dst_colorspace=Colorspace.ITU601 if is_yuv else None,
                dst_color_range=color_range,
            )
            picture.time_base = time_base
            picture.pts = times_ms[index] if times_ms else index
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def write_images(folder, images, name="{}.png"):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images, 1):
        path = folder / name.format(number)
        path.write_bytes(cv2.imencode(path.suffix, image)[1])
    return folder


def add_sound(container, seconds, rate=8000):
    stream = container.add_stream("aac", rate, layout="mono")
    silence = np.zeros((1, round(seconds * rate)), np.float32)
    sound = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
    sound.sample_rate, sound.pts = rate, 0
    container.mux([*stream.encode(sound), *stream.encode()])


def copy_video(source, target, rate, last_seconds=None):
    """The same packets under another stated `rate`, as a change of container can leave them."""
    with av.open(source) as old, av.open(target, "w") as new:
        video = old.streams.video[0]
        codec = video.cctx
        stream = new.add_mux_stream(codec.name, rate, width=codec.width, height=codec.height)
        stream.time_base = 1 / Fraction(rate)
        packets = [packet for packet in old.demux(video) if packet.size]
        if last_seconds:
            packets[-1].duration = round(last_seconds / video.time_base)
        for packet in packets:
            packet.stream = stream
            new.mux(packet)
    return target


def packet_spans(path):
    """Where each video packet lies in the file, as (start, size)."""
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def read_frames(path, **options):
    with open_source(path, **options) as source:
        return list(source), source


def read_masks(path):
    """Masks and their times in milliseconds, read without the package's own reader."""
    with av.open(f"file:{path}") as container:
        pictures = list(container.decode(video=0))
    return np.array([p.to_ndarray() for p in pictures]), [round(p.time * 1000) for p in pictures]


def read_with_opencv(path):
    capture = cv2.VideoCapture(str(path))
    images = []
    while (image := capture.read()[1]) is not None:
        images.append(image)
    return np.array(images)


def f_measure(masks, truths):
    found, truths = np.asarray(masks) == 255, np.asarray(truths)
    return 2 * (found & truths).sum() / (found.sum() + truths.sum())
