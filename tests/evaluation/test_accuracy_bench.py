import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import cv2
import numpy as np
from click.testing import CliRunner
from labelled import SIDE, footage, write_videos

from bench import accuracy
from gpu_ikl.evaluation.discovery import find_sequences


def tables(*arguments):
    """Each printed table's rows, by their labels."""
    result = CliRunner().invoke(accuracy.main, ["--backend", "numpy", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    rows = [line.strip("| ").split(" | ") for line in result.stdout.splitlines() if "|" in line]
    return {label: cells for label, *cells in rows}


def test_scaled_and_deepened_frames_keep_their_labels(tmp_path):
    [sequence] = find_sequences([write_videos(tmp_path)])
    native = next(sequence.samples())
    large = next(accuracy.scaled(sequence, 144).samples())
    assert large.image.luma.shape == large.bgr().shape[:2] == (144, 192)
    assert large.truth.foreground_area == 9 * SIDE * SIDE
    assert np.mean((large.image.luma > 150) == large.truth.foreground) > 0.999
    deep = next(accuracy.sixteen_bit(sequence).samples()).image
    assert (deep.bits, deep.luma.dtype) == (16, np.uint16)
    assert np.array_equal(deep.luma, native.image.luma.astype(int) * 257)


def test_flags_choose_the_tables(tmp_path):
    rows = tables(write_videos(tmp_path / "hall", footage(50, empty=42)), "--ablation")
    assert list(rows) == ["F-measure", "---", *accuracy.ABLATION]
    assert rows["F-measure"] == ["hall", "mean"]
    assert float(rows["default"][0]) > 0.7


def test_peers_include_what_pybgs_offers(tmp_path, monkeypatch):
    pybgs = SimpleNamespace(
        __spec__=ModuleSpec("pybgs", None), KDE=cv2.createBackgroundSubtractorMOG2
    )
    monkeypatch.setitem(sys.modules, "pybgs", pybgs)
    rows = tables(write_videos(tmp_path, footage(50, empty=42)), "--peers")
    assert list(rows)[2:] == ["MOG2", "KNN", "KDE"]
    assert rows["KDE"] == rows["MOG2"]
