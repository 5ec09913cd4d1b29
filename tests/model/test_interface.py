import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from footage import eventful

from gpu_ikl import BackgroundSubtractor, Planes
from gpu_ikl.errors import InputError, NotReadyError

VIDEO = eventful((72, 100), 60)
MASKS_FROM = BackgroundSubtractor.warmup_frames


@pytest.fixture(scope="module")
def masks():
    model = BackgroundSubtractor()
    found = np.array([model.apply(frame) for frame in VIDEO])
    assert found[MASKS_FROM:].any((1, 2)).all()
    return found


def test_warm_up_gives_empty_masks_and_says_so():
    model = BackgroundSubtractor()
    for frame in VIDEO[:MASKS_FROM]:
        assert not model.ready
        with pytest.raises(NotReadyError, match="more frames"):
            model.background()
        mask = model.apply(frame)
        assert mask.shape == (72, 100) and mask.dtype == np.uint8 and not mask.any()
    assert model.ready
    assert set(np.unique(model.apply(VIDEO[MASKS_FROM]))) == {0, 255}


def refilled(frames):
    buffer = np.empty_like(frames[0])
    for frame in frames:
        buffer[...] = frame
        yield buffer


class Camera:
    def __init__(self, frames):
        self.frames = frames

    def __iter__(self):
        return refilled(self.frames)


def test_one_colour_frame_is_no_batch():
    with pytest.raises(InputError, match="pass it to apply"):
        BackgroundSubtractor().apply_batch(VIDEO[0])


@pytest.mark.parametrize("container", [list, np.array, refilled, Camera])
def test_batch_equals_frame_by_frame(masks, container):
    model = BackgroundSubtractor()
    parts = [model.apply_batch(container(part)) for part in (VIDEO[:20], VIDEO[20:])]
    assert (np.concatenate(parts) == masks).all()
    assert model.apply_batch([]).shape == (0, 72, 100)


def test_callers_buffer_is_not_kept(masks):
    model = BackgroundSubtractor()
    assert (np.array([model.apply(frame) for frame in refilled(VIDEO)]) == masks).all()


class Tensor:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_tensors_are_frames_and_batches(masks):
    model, buffer = BackgroundSubtractor(), np.empty_like(VIDEO[0])
    assert (model.apply_batch(Tensor(np.array(VIDEO[:10]))) == masks[:10]).all()
    for frame, expected in zip(VIDEO[10:], masks[10:], strict=True):
        buffer[...] = frame
        assert (model.apply(Tensor(buffer)) == expected).all()
        assert (buffer == frame).all()


def read_only(frame):
    frame = frame.copy()
    frame.flags.writeable = False
    return frame


@pytest.mark.parametrize(
    "view",
    [
        read_only,
        np.asfortranarray,
        lambda frame: np.pad(frame, ((0, 0), (3, 2), (0, 0)))[:, 3:-2],
        lambda frame: frame[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda frame: np.dstack([frame, frame[..., 0]]),
        lambda frame: np.dstack([frame, frame[..., 0]])[..., :3],
    ],
)
def test_memory_layout_does_not_matter(masks, view):
    assert (BackgroundSubtractor().apply_batch([view(frame) for frame in VIDEO]) == masks).all()


def test_instances_share_nothing_across_threads():
    video = eventful((400, 700), 44)  # large enough to use the pool of threads
    videos = [video, [frame[::-1].copy() for frame in video]]
    expected = [BackgroundSubtractor().apply_batch(frames) for frames in videos]
    start = threading.Barrier(2)

    def run(frames):
        start.wait()
        return BackgroundSubtractor().apply_batch(frames)

    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(run, videos)), expected)


LUMA = VIDEO[0][..., 0]
BAD_FRAMES = [
    (None, "NumPy or CuPy array"),
    (VIDEO[0].tolist(), "NumPy or CuPy array"),
    (Tensor(VIDEO[0].astype(">u2")), "Tensor cannot be read"),
    (VIDEO[0].astype(np.int32), "uint8, uint16 or float"),
    (VIDEO[0] > 0, "uint8, uint16 or float"),
    (VIDEO[0][..., :2], "shape"),
    (VIDEO[0][0, 0], "shape"),
    (VIDEO[0][None], "shape"),
    (VIDEO[0][:0], "sides"),
    (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "sides"),
    (VIDEO[0][1:], "100×72 colour uint8 frames, not 100×71"),
    (LUMA, "not 100×72 grey"),
    (VIDEO[0].astype(np.uint16), "not 100×72 colour uint16"),
    (np.full((72, 100, 3), np.nan), "NaN"),
    (np.full((72, 100, 3), 1e300), "infinity"),
    (Planes(LUMA, LUMA, LUMA), "chroma planes must be 36×50"),
    (Planes(LUMA, bits=10), "10 bits"),
]


@pytest.mark.parametrize(("frame", "message"), BAD_FRAMES)
@pytest.mark.parametrize("moment", [10, 40])
def test_bad_frame_is_named_and_changes_nothing(masks, moment, frame, message):
    model = BackgroundSubtractor()
    model.apply_batch(VIDEO[:moment])
    with pytest.raises(InputError, match=message):
        model.apply(frame)
    with pytest.raises(InputError, match=message):
        model.apply_batch([VIDEO[moment], frame])
    assert (model.apply_batch(VIDEO[moment:]) == masks[moment:]).all()


@pytest.mark.parametrize(
    "setting",
    [
        {"preset": "fast"},
        {"rank": -1},
        {"rank": 9},
        {"rank": 2.5},
        {"rank": True},
        {"sensitivity": 0},
        {"sensitivity": float("nan")},
        {"sensitivity": "high"},
        {"hold_frames": 0},
        {"memory_frames": 0},
        {"darkest_shadow": 1.5},
        {"min_size": -3},
        {"streams": 0},
        {"learning": "no"},
    ],
)
def test_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        BackgroundSubtractor(**setting)


def test_bad_sensitivity_leaves_the_old_one():
    model = BackgroundSubtractor(sensitivity=np.float32(2))
    with pytest.raises(InputError, match="sensitivity"):
        model.sensitivity = -1
    assert model.sensitivity == 2


def test_only_some_settings_can_be_adjusted():
    model = BackgroundSubtractor()
    model.adjust(hold_frames=None, label_shadows=True)
    with pytest.raises(InputError, match="not rank"):
        model.adjust(hold_frames=5, rank=2)
    assert (model.settings.hold_frames, model.settings.label_shadows) == (None, True)


@pytest.mark.parametrize("count", [0, 33])
def test_priming_needs_a_sensible_number_of_frames(count):
    with pytest.raises(InputError, match="1 to 32"):
        BackgroundSubtractor().prime(VIDEO[:count])


def test_background_keeps_the_colours():
    frame = np.full((9, 11, 3), (200, 90, 30), np.uint8)
    frame[:, 6:] = (10, 180, 240)
    model = BackgroundSubtractor()
    model.prime([frame, frame])
    assert np.abs(model.background().astype(int) - frame).max() <= 1


def test_model_takes_at_most_64_bytes_a_pixel():
    for size in ((240, 320), (480, 640), (1080, 1920)):
        model = BackgroundSubtractor(backend="numpy")
        model.prime([np.zeros(size, np.uint8)] * 2)
        assert sum(array.nbytes for array in model._engine.state) <= 64 * size[0] * size[1]
