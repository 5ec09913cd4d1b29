import copy
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from footage import eventful
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpu_ikl import BackgroundSubtractor, Planes, createBackgroundSubtractorIKL
from gpu_ikl.errors import InputError

VIDEO = eventful((40, 70), 90)
reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def as_planes(frame):
    return Planes(frame[..., 1], frame[::2, ::2, 0], frame[::2, ::2, 2], full_range=False)


@pytest.fixture
def saved(tmp_path):
    model = BackgroundSubtractor()
    model.apply_batch(VIDEO[:45])
    model.save(tmp_path / "model.ikl")
    return tmp_path / "model.ikl"


@reuses_folder
@given(
    st.integers(0, 89),
    st.sampled_from([np.asarray, as_planes, lambda frame: frame[..., 0] / 255]),
    st.fixed_dictionaries(
        {
            "preset": st.sampled_from(["default", "paper"]),
            "rank": st.integers(0, 8),
            "sensitivity": st.floats(0.5, 2),
            "hold_frames": st.sampled_from([None, 9]),
            "label_shadows": st.booleans(),
        }
    ),
)
def test_resumes_bit_for_bit(tmp_path, moment, convert, chosen):
    video, model = [convert(frame) for frame in VIDEO], BackgroundSubtractor(**chosen)
    model.apply_batch(video[:moment])
    model.save(tmp_path / "first")
    loaded = BackgroundSubtractor.load(tmp_path / "first")
    assert (loaded.settings, loaded.ready) == (model.settings, model.ready)
    assert (loaded.apply_batch(video[moment:]) == model.apply_batch(video[moment:])).all()
    model.save(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("moment", [0, 10, 45])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("create", [BackgroundSubtractor, createBackgroundSubtractorIKL])
def test_copy_goes_on_as_the_original_does_and_shares_nothing(create, clone, moment):
    model = create()
    for frame in VIDEO[:moment]:
        model.apply(frame)
    twin = clone(model)
    expected = np.array([model.apply(frame) for frame in VIDEO[moment:]])
    assert expected.any()
    assert (np.array([twin.apply(frame) for frame in VIDEO[moment:]]) == expected).all()


def test_copy_keeps_attributes_that_were_added():
    model = BackgroundSubtractor()
    model.camera = ["door"]
    assert copy.deepcopy(model).camera == ["door"]


def test_pickle_keeps_only_a_back_end_that_was_asked_for(monkeypatch):
    automatic, asked = map(
        pickle.dumps, (BackgroundSubtractor(), BackgroundSubtractor(backend="cpu"))
    )
    monkeypatch.setenv("GPU_IKL_BACKEND", "numpy")
    assert (pickle.loads(automatic).backend, pickle.loads(asked).backend) == ("numpy", "cpu")


@reuses_folder
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_refused_or_harmless(saved, place, truncate):
    data = bytearray(saved.read_bytes())
    position = int(place * len(data))
    data[position] ^= 0x55
    damaged = saved.with_name("damaged.ikl")
    damaged.write_bytes(data[:position] if truncate else data)
    try:
        model = BackgroundSubtractor.load(damaged)
    except InputError as error:
        assert "damaged.ikl" in str(error)
    else:  # the byte was one that ZIP readers ignore
        model.save(damaged)
        assert damaged.read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade gpu-ikl"),
        ({"format": "other"}, "another format"),
        (
            {"frames": {"height": 16000, "width": 16000, "dtype": "uint8", "colour": True}},
            "more data",
        ),
        ({"frames": {"height": 10**9, "width": 70, "dtype": "uint8", "colour": True}}, "declares"),
        ({"settings": {"rank": 3}}, "basis is not"),
        ({"slot": 99}, "damaged"),
    ],
)
def test_wrong_header_is_named(saved, change, message):
    edited = saved.with_name("edited")
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(
                name, json.dumps(json.loads(data) | change) if name == "model.json" else data
            )
    with pytest.raises(InputError, match=message):
        BackgroundSubtractor.load(edited)


def test_failed_save_keeps_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()

    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*model\.ikl"):
        BackgroundSubtractor().save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_again_keeps_permissions_and_links(saved):
    saved.chmod(0o600)
    link = saved.with_name("latest")
    link.symlink_to(saved)
    BackgroundSubtractor(rank=2).save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o600
    assert BackgroundSubtractor.load(saved).settings.rank == 2


def test_version_1_file_opens():
    """The file holds 40 noisy frames of grey 100; later releases must go on reading it."""
    model = BackgroundSubtractor.load(Path(__file__).with_name("version_1.ikl"))
    assert model.ready and model.settings.rank == 1 and model.settings.hold_frames is None
    assert np.abs(model.background().astype(int) - 100).max() <= 2
    frame = np.full((32, 32), 100, np.uint8)
    frame[8:20, 10:24] = 200
    assert ((model.apply(frame) == 255) == (frame == 200)).all()
