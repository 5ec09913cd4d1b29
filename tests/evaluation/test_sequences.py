"""Finding and reading sequences, seen through a method that is right about every pixel."""

import shutil

import numpy as np
import pytest
from labelled import (
    FRAMES,
    HEIGHT,
    SIDE,
    WIDTH,
    footage,
    square,
    write_cdnet,
    write_image,
    write_video,
    write_videos,
)

from gpu_ikl.errors import InputError
from gpu_ikl.evaluation import scoring
from gpu_ikl.evaluation.discovery import find_sequences
from gpu_ikl.evaluation.metrics import Counts


def bright(frame_rate):
    return lambda sample: np.uint8(255) * (sample.image.luma > 128)


def scores(*folders):
    return scoring.score(find_sequences(folders), {"bright": bright})["bright"]


def counts(folder):
    [only] = scores(folder).counts.values()
    return only


def perfect(frames, pixels=HEIGHT * WIDTH, foreground=SIDE * SIDE):
    return Counts(frames * foreground, 0, 0, frames * (pixels - foreground))


@pytest.mark.parametrize(("first", "digits"), [(0, 6), (1, 6), (1, 1), (701, 6)])
def test_sparse_labels_are_matched_by_number(tmp_path, first, digits):
    write_cdnet(tmp_path, first=first, digits=digits)
    for index in set(range(FRAMES)) - {4, 9, 10}:
        (tmp_path / "groundtruth" / f"gt{first + index:0{digits}}.png").unlink()
    (tmp_path / "input" / f"in{first + 2:0{digits}}.png").unlink()
    assert counts(tmp_path) == perfect(3)


def test_stray_files_change_nothing(tmp_path):
    sequence = write_cdnet(tmp_path / "dataset" / "baseline" / "hall")
    for folder in ("input", "groundtruth", ".", ".."):
        (sequence / folder / "Thumbs.db").write_bytes(b"\xd0\xcf")
        (sequence / folder / "._in000001.png").write_bytes(b"\0")
    write_image(sequence / "ROI.jpg", square(0))
    write_image(sequence / "input" / "preview.png", square(0))
    (tmp_path / "results" / "baseline" / "hall").mkdir(parents=True)
    (tmp_path / "__MACOSX" / "hall" / "input").mkdir(parents=True)
    assert counts(tmp_path) == perfect(FRAMES)


@pytest.mark.parametrize("write", [write_cdnet, write_videos])
@pytest.mark.parametrize(
    "text",
    [b"3 7", b"3 7\r\n", b"\xef\xbb\xbf3 7", b" 3\t7 \n\n", b"3\r\n7", "3 7\r\n".encode("utf-16")],
)
def test_the_scored_range_is_inclusive_however_it_was_saved(tmp_path, write, text):
    (write(tmp_path) / "temporalROI.txt").write_bytes(text)
    [sequence] = find_sequences([tmp_path])
    read = [(sample.number, sample.truth is not None) for sample in sequence.samples()]
    assert read == [(number, number >= 3) for number in range(1, 8)]


@pytest.mark.parametrize("text", ["", "3", "7 3", "3 7 9", "first last", "-1 7", "3.5 7", "90 99"])
def test_a_useless_scored_range_is_refused(tmp_path, text):
    (write_cdnet(tmp_path) / "temporalROI.txt").write_text(text)
    with pytest.raises(InputError, match=r"temporalROI\.txt"):
        find_sequences([tmp_path])


@pytest.mark.parametrize("name", ["ROI.bmp", "roi.BMP"])
def test_only_the_region_is_scored(tmp_path, name):
    region = np.zeros((HEIGHT, WIDTH), np.uint8)
    region[:24] = 1
    write_image(write_cdnet(tmp_path) / name, region)
    assert counts(tmp_path) == perfect(FRAMES, pixels=24 * WIDTH, foreground=8 * SIDE)


def test_a_region_of_another_size_is_left_out_with_a_warning(tmp_path, caplog):
    write_image(write_cdnet(tmp_path) / "ROI.bmp", np.zeros((10, 20), np.uint8))
    assert counts(tmp_path) == perfect(FRAMES)
    assert "ROI.bmp is 20×10 but the frames are 64×48" in caplog.text


@pytest.mark.parametrize("pixel_format", ["gray", "yuv420p", "bgr0"])
def test_label_videos_keep_their_meaning_in_any_pixel_format(tmp_path, pixel_format):
    pictures, labels = footage()
    for image in labels:
        image[0:2], image[2:4], image[4:6] = 50, 85, 170
    labels[0][:] = 85
    write_video(tmp_path / "input.mkv", pictures)
    write_video(tmp_path / "groundtruth.mkv", labels, pixel_format=pixel_format)
    assert counts(tmp_path) == perfect(FRAMES - 1, pixels=(HEIGHT - 4) * WIDTH)


def test_labels_saved_in_colour_with_a_few_soft_values(tmp_path):
    pictures, labels = footage()
    labels[0][16, 0], labels[0][0, 0] = 251, 3
    write_cdnet(tmp_path, (pictures, [np.dstack([image] * 3) for image in labels]))
    assert counts(tmp_path) == perfect(FRAMES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: [image // 255 for image in labels], "none of the label values"),
        (lambda labels: [np.full_like(image, 85) for image in labels], "no pixel of any frame"),
        (lambda labels: [image[:32] for image in labels], "frame 1 are 64×32"),
        (lambda labels: labels[:-1], "groundtruth.mkv: it ends after 11 frames"),
        (lambda labels: [*labels, labels[0]], "input.mkv: it ends after 12 frames"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, change, message):
    pictures, labels = footage()
    write_videos(tmp_path, (pictures, change(labels)))
    with pytest.raises(InputError, match=message):
        counts(tmp_path)


@pytest.mark.parametrize("number", [1, 5, FRAMES])
def test_a_damaged_frame_is_left_out_and_never_shifts_the_rest(tmp_path, number):
    (write_cdnet(tmp_path) / "input" / f"in{number:06}.png").write_bytes(b"not a picture")
    [(sequence, result)] = scores(tmp_path).counts.items()
    assert (result, sequence.irregularities.damaged_frames) == (perfect(FRAMES - 1), 1)


def test_damaged_ground_truth_is_named(tmp_path):
    (write_cdnet(tmp_path) / "groundtruth" / "gt000005.png").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"gt000005\.png: the image is damaged"):
        counts(tmp_path)


def test_labels_change_resolution_with_their_frames(tmp_path):
    def doubled(images):
        return images[:6] + [image.repeat(2, 0).repeat(2, 1) for image in images[6:]]

    assert counts(write_cdnet(tmp_path, list(map(doubled, footage())))) == perfect(FRAMES)


def test_peers_see_the_contrast_of_thermal_frames(tmp_path):
    pictures, labels = footage()
    write_cdnet(tmp_path, ([7000 + picture.astype(np.uint16) for picture in pictures], labels))
    [sequence] = find_sequences([tmp_path])
    for sample in sequence.samples():
        assert np.array_equal(sample.bgr()[..., 0] > 128, sample.truth.foreground)


def test_a_scored_range_whose_extension_was_typed_twice_counts(tmp_path):
    (write_cdnet(tmp_path) / "temporalROI.txt.txt").write_text("3 7")
    assert counts(tmp_path) == perfect(5)


def test_a_label_without_its_frame_is_refused(tmp_path):
    (write_cdnet(tmp_path) / "input" / "in000005.png").unlink()
    with pytest.raises(InputError, match="no frame numbered 5"):
        find_sequences([tmp_path])


def test_incomplete_or_ambiguous_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="no labelled sequence"):
        find_sequences([tmp_path])
    write_cdnet(tmp_path / "whole")
    shutil.rmtree(write_cdnet(tmp_path / "half") / "groundtruth")
    with pytest.raises(InputError, match="half: there is input but no groundtruth"):
        find_sequences([tmp_path])
    write_video(tmp_path / "half" / "groundtruth.mkv", footage()[1])
    with pytest.raises(InputError, match="two folders of numbered images or two videos"):
        find_sequences([tmp_path])
    write_video(tmp_path / "half" / "input.mkv", footage()[0])
    with pytest.raises(InputError, match=r"both input and input\.mkv"):
        find_sequences([tmp_path])


def test_means_are_over_categories_and_clashing_names_stay_distinct(tmp_path):
    pictures, labels = footage()
    write_cdnet(tmp_path / "easy" / "hall")
    write_videos(tmp_path / "easy" / "yard")
    write_videos(tmp_path / "hard" / "hall", ([picture // 2 for picture in pictures], labels))
    result = scores(tmp_path)
    assert list(result.sequences()) == ["easy/hall", "yard", "hard/hall"]
    assert {name: row["f_measure"] for name, row in result.categories().items()} == {
        "easy": 1,
        "hard": 0,
    }
    assert result.mean()["f_measure"] == 0.5


def test_a_sequence_reached_twice_counts_once(tmp_path, monkeypatch):
    hall = write_cdnet(tmp_path / "hall")
    (tmp_path / "loop").symlink_to(tmp_path)
    monkeypatch.chdir(hall)
    found = find_sequences([hall.relative_to(hall), hall / "..", tmp_path])
    assert [sequence.name for sequence in found] == ["hall"]


def test_methods_that_do_not_fit_in_memory_together_score_the_same(tmp_path, monkeypatch):
    def blind(frame_rate):
        return lambda sample: np.zeros((HEIGHT, WIDTH), np.uint8)

    [sequence] = find_sequences([write_videos(tmp_path)])
    methods = {"bright": bright, "blind": blind}
    together, _ = scoring.score_sequence(sequence, methods)
    monkeypatch.setattr(scoring, "MEMORY_BUDGET", 0)
    apart, example = scoring.score_sequence(sequence, methods)
    assert apart == together
    assert apart["blind"].false_negatives == apart["bright"].true_positives > 0
    assert np.array_equal(example.masks["bright"] > 0, example.sample.truth.foreground)
