"""Settings that change while the model runs."""

import numpy as np
import pytest
from footage import backdrop, eventful, film, with_box

from gpu_ikl import BackgroundSubtractor, Planes

GROUND = backdrop((96, 128))
WITH_BOX, BOX = with_box(GROUND, 20, 50, 40, 30)


def show(model, picture, count, **keywords):
    return [model.apply(frame, **keywords) for frame, _ in film(lambda _: (picture, None), count)]


def box_is_background(model):
    return np.abs(model.background() - WITH_BOX)[BOX].mean() < 3


def test_a_shorter_hold_absorbs_what_has_stood_longer():
    model = BackgroundSubtractor()
    show(model, GROUND, 40)
    assert show(model, WITH_BOX, 50)[-1][BOX].all()
    model.adjust(hold_frames=20)
    assert not show(model, WITH_BOX, 3)[-1].any() and box_is_background(model)


def test_the_hold_counts_learned_frames_only():
    model = BackgroundSubtractor(hold_frames=20)
    show(model, GROUND, 40)
    model.learning = False
    show(model, WITH_BOX, 50)
    model.learning = True
    masks = show(model, WITH_BOX, 23)
    assert masks[18][BOX].all() and not masks[-1].any() and box_is_background(model)


def test_frozen_frames_between_the_others_teach_nothing():
    def fading(time):
        return GROUND + np.linspace(-0.04, 0.04, 128)[:, None] * time, None

    sparing, plain = BackgroundSubtractor(memory_frames=40), BackgroundSubtractor(memory_frames=40)
    for frame, _ in film(fading, 200):
        plain.apply(frame)
        sparing.apply(frame)
        if sparing.ready:
            sparing.learning = False
            sparing.apply(frame + 5 * BOX[..., None].astype(np.uint8))
            sparing.learning = True
    difference = np.abs(sparing.background().astype(int) - plain.background())
    assert difference.max() <= 1 and np.abs(plain.background() - GROUND).mean() > 2


def test_a_short_memory_follows_a_slow_change_sooner():
    errors, changed = [], GROUND + 6 * BOX[..., None]
    for memory in (16, 5000):
        model = BackgroundSubtractor(memory_frames=memory)
        show(model, GROUND, 300)
        show(model, changed, 60)
        errors.append(np.abs(model.background() - changed)[BOX].mean())
    assert errors[0] < 1.5 and errors[1] > 3


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("before", [5, 40])
def test_known_foreground_is_kept_out_of_planes(preset, before):
    model = BackgroundSubtractor(preset=preset, hold_frames=5)
    for time, (frame, _) in enumerate(
        film(lambda t: (GROUND if t < before else WITH_BOX, None), 99)
    ):
        planes = Planes(frame[..., 1], frame[::2, ::2, 0], frame[::2, ::2, 2])
        mask = model.apply(planes, BOX if time >= before else None)
        if time == 0:
            empty = BackgroundSubtractor()
            empty.prime([planes])
    assert mask[BOX].all()
    assert np.abs(model.background().astype(int) - empty.background())[BOX].mean() < 5


def test_a_model_started_on_one_frame_resumes_exactly(tmp_path):
    video, model = eventful((40, 70), 50), BackgroundSubtractor()
    model.prime(video[:1])
    model.apply_batch(video[1:9])
    model.save(tmp_path / "model")
    loaded = BackgroundSubtractor.load(tmp_path / "model")
    assert (loaded.apply_batch(video[9:]) == model.apply_batch(video[9:])).all()
