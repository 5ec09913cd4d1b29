"""Small labelled sequences on disk, in which a bright square crosses a dark floor."""

import av
import cv2
import numpy as np

HEIGHT, WIDTH, SIDE = 48, 64, 16
FRAMES = 12


def square(index):
    """Labels that differ from each frame to the next, so that a shift by one shows."""
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    left = 4 * index % (WIDTH - SIDE)
    labels[16 : 16 + SIDE, left : left + SIDE] = 255
    return labels


def footage(frames=FRAMES, empty=0):
    """Grey frames and their labels. The square is absent from the first `empty` frames."""
    rng = np.random.default_rng(0)
    labels = [square(index) * (index >= empty) for index in range(frames)]
    floor = rng.integers(60, 90, (HEIGHT, WIDTH))
    pictures = [np.where(label, 220, floor) + rng.integers(0, 4, floor.shape) for label in labels]
    return [picture.astype(np.uint8) for picture in pictures], labels


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), image)[1].tobytes())


def write_video(path, images, rate=25, pixel_format="gray"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate)
        stream.cctx.height, stream.cctx.width = images[0].shape
        stream.cctx.pix_fmt = pixel_format
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())


def write_cdnet(folder, clip=None, first=1, digits=6):
    for number, (picture, labels) in enumerate(zip(*clip or footage(), strict=True), first):
        write_image(folder / "input" / f"in{number:0{digits}}.png", picture)
        write_image(folder / "groundtruth" / f"gt{number:0{digits}}.png", labels)
    return folder


def write_videos(folder, clip=None, rate=25):
    pictures, labels = clip or footage()
    write_video(folder / "input.mkv", pictures, rate)
    write_video(folder / "groundtruth.mkv", labels, rate)
    return folder
