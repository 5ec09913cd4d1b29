"""Twin of `model.ingest`. Host frames are finite, so nothing here is MISSING."""

import numpy as np

from gpu_ikl.backends.cpu.simd import (
    Vector,
    first_lanes,
    helper,
    inline,
    load,
    prefetch,
    scratch,
    splat,
    store,
    strided_loader,
)
from gpu_ikl.model.ingest import Coding
from gpu_ikl.model.layout import BLOCK, LEVEL_UNIT, LUMA, OFFSET, QUAD_SIDE, QUADS, STRETCH
from gpu_ikl.model.state import State

load_grey, load_bgr, load_bgra = (strided_loader(2 * channels) for channels in (1, 3, 4))
EDGE_SIZE = 4 * BLOCK


@inline
def _pixel_pairs(row: np.ndarray, start: int, channels: int, coding: Coding) -> tuple[Vector, ...]:
    """Luma of a block row's even and odd pixels, and their summed blue and red differences."""
    if channels == 1:
        even, odd = load_grey(row, start)
        return even, odd, splat(0), splat(0)
    if channels == 3:
        blue, green, red, blue2, green2, red2 = load_bgr(row, start)
    else:
        blue, green, red, _, blue2, green2, red2, _ = load_bgra(row, start)
    even = coding.blue * blue + coding.green * green + coding.red * red
    odd = coding.blue * blue2 + coding.green * green2 + coding.red * red2
    return even, odd, (blue - even) + (blue2 - odd), (red - even) + (red2 - odd)


@helper
def _copy_edge(row: np.ndarray, start: int, edge: np.ndarray) -> None:
    """The end of a row, filled up with 0, so that vector loads stay inside the frame."""
    for index in range(EDGE_SIZE):
        edge[index] = row[start + index] if start + index < len(row) else 0


@helper
def ingest_block(
    state: State,
    rows: np.ndarray,
    cb: np.ndarray,
    cr: np.ndarray,
    channels: int,
    coding: Coding,
    stream: int,
    block: int,
    slot: int,
) -> None:
    """rows: S×H×(W·channels). cb, cr: S×⌈H/2⌉×⌈W/2⌉, or empty."""
    height, width = rows.shape[1], rows.shape[2] // channels
    down, across = divmod(block, -(-width // BLOCK))
    top, left = down * BLOCK, across * BLOCK
    inside = width - left
    out = state.recent[stream, block, slot]
    edge = scratch(EDGE_SIZE)
    stretch = state.scene[stream, STRETCH] * np.float32(LEVEL_UNIT)
    offset = state.scene[stream, OFFSET]
    has_even, has_odd = first_lanes((inside + 1) // 2), first_lanes(inside // 2)
    for line in range(QUAD_SIDE):
        blue, red = splat(0), splat(0)
        for half in range(2):
            y = top + 2 * line + half
            even, odd = splat(0), splat(0)
            if y < height:
                row = rows[stream, y]
                if inside >= BLOCK:
                    prefetch(row, (left + 2 * BLOCK) * channels)
                    prefetch(row, (left + 2 * BLOCK) * channels + 64)
                    even, odd, blues, reds = _pixel_pairs(row, left * channels, channels, coding)
                else:
                    _copy_edge(row, left * channels, edge)
                    even, odd, blues, reds = _pixel_pairs(edge, 0, channels, coding)
                blue, red = blue + blues * (coding.cb / 4), red + reds * (coding.cr / 4)
                even = ((even - coding.black) * coding.luma_gain - offset) * stretch * has_even
                odd = ((odd - coding.black) * coding.luma_gain - offset) * stretch * has_odd
            store(out, 2 * half * QUADS + line * QUAD_SIDE, even)
            store(out, (2 * half + 1) * QUADS + line * QUAD_SIDE, odd)
        y = top // 2 + line
        missing = (2 - has_odd) * (1 if y < height // 2 else 2)
        blue, red = blue * missing, red * missing
        if y < cb.shape[1]:
            blue = (_chroma(cb[stream, y], left // 2, edge) - coding.neutral) * has_even
            red = (_chroma(cr[stream, y], left // 2, edge) - coding.neutral) * has_even
        store(out, LUMA + line * QUAD_SIDE, blue * (coding.chroma_gain * stretch))
        store(out, LUMA + QUADS + line * QUAD_SIDE, red * (coding.chroma_gain * stretch))


@inline
def _chroma(row: np.ndarray, start: int, edge: np.ndarray) -> Vector:
    if start + QUAD_SIDE <= len(row):
        prefetch(row, start + 64)
        return load(row, start)
    _copy_edge(row, start, edge)
    return load(edge, 0)
