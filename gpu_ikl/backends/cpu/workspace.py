"""Scratch arrays for cleaning one stream's mask."""

from typing import NamedTuple

import numpy as np

from gpu_ikl.backends.cpu.simd import LANES
from gpu_ikl.model.layout import TALLIES, TILE, Geometry


class Workspace(NamedTuple):
    """Cell (y, x) of a grid is at [y + 1, x + 1]; the margin serves windows and vector loads."""

    rows: int
    columns: int
    cell: int
    excess: np.ndarray
    seen: np.ndarray
    expected: np.ndarray
    blue_tint: np.ndarray  # residuals of Cb and Cr
    red_tint: np.ndarray
    guarded: np.ndarray
    marks: np.ndarray
    anywhere: np.ndarray  # bits of `marks` that some cell of the 3×3 window has ...
    everywhere: np.ndarray  # ... and that all have
    votes: np.ndarray
    candidates: np.ndarray  # y and x of each
    parents: np.ndarray  # by cell number, counted along rows of even length
    tallies: np.ndarray  # by half a root's number: two cells side by side are never both roots


def workspace(geometry: Geometry) -> Workspace:
    rows, columns = geometry.cell_grid
    shape = (rows + 2, columns + 2 + TILE * LANES)
    numbers = rows * (columns + 1)
    return Workspace(
        rows,
        columns,
        geometry.cell,
        excess=np.zeros(shape, "float32"),
        seen=np.zeros(shape, "int16"),
        expected=np.zeros(shape, "int16"),
        blue_tint=np.zeros(shape, "float32"),
        red_tint=np.zeros(shape, "float32"),
        guarded=np.zeros(shape, "uint8"),
        marks=np.zeros(shape, "uint8"),
        anywhere=np.zeros(shape, "uint8"),
        everywhere=np.zeros(shape, "uint8"),
        votes=np.zeros(shape, "int8"),
        candidates=np.zeros((rows * columns, 2), "int16"),
        parents=np.zeros(numbers, "int32"),
        tallies=np.zeros((numbers // 2 + 1, TALLIES), "int32"),
    )
