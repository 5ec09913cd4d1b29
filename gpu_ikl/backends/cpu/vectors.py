"""Operations on a block's LUMA samples that the step and the update share."""

import numpy as np
from numba import njit

from gpu_ikl.backends.cpu.simd import LANES, helper, inline, load, splat, store, total
from gpu_ikl.model.layout import LUMA, QUADS


@inline
def active_components(spread: np.ndarray) -> int:
    """Components are sorted, so the empty ones come last and are never read."""
    active = 0
    while active < len(spread) and spread[active] > 0:
        active += 1
    return active


@helper
def dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    a, b, c, d = splat(0), splat(0), splat(0), splat(0)
    for at in range(0, QUADS, LANES):
        a += load(first, at) * load(second, at)
        b += load(first, at + QUADS) * load(second, at + QUADS)
        c += load(first, at + 2 * QUADS) * load(second, at + 2 * QUADS)
        d += load(first, at + 3 * QUADS) * load(second, at + 3 * QUADS)
    return total((a + b) + (c + d))


@helper
def accumulate(
    target: np.ndarray, rows: np.ndarray, weights: np.ndarray, count: int, scale: float
) -> None:
    """target[:LUMA] += scale · weights[:count] @ rows[:count]."""
    for at in range(0, LUMA if count else 0, 4 * LANES):
        a, b, c, d = splat(0), splat(0), splat(0), splat(0)
        for row in range(count):
            weight = weights[row]
            a += weight * load(rows, (row, at))
            b += weight * load(rows, (row, at + LANES))
            c += weight * load(rows, (row, at + 2 * LANES))
            d += weight * load(rows, (row, at + 3 * LANES))
        store(target, at, load(target, at) + scale * a)
        store(target, at + LANES, load(target, at + LANES) + scale * b)
        store(target, at + 2 * LANES, load(target, at + 2 * LANES) + scale * c)
        store(target, at + 3 * LANES, load(target, at + 3 * LANES) + scale * d)


@njit(inline="always")  # without reference counts, a real call cannot return a view
def block_cells(cells: np.ndarray, block: int, side: int) -> np.ndarray:
    """The side×side cells of one block, from a stream's padded grid."""
    down, across = divmod(block, cells.shape[1] // side)
    return cells[down * side : (down + 1) * side, across * side : (across + 1) * side]


@inline
def any_bits(cells: np.ndarray) -> np.uint8:
    bits = np.uint8(0)
    for y in range(cells.shape[0]):
        for x in range(cells.shape[1]):
            bits |= cells[y, x]
    return bits


@helper
def clear_quads(cells: np.ndarray, bits: int, quads: np.ndarray) -> None:
    """quads[:QUADS] = 1 where the quad's cell has none of `bits`, else 0."""
    shift = 0
    while cells.shape[0] << shift < LANES:
        shift += 1
    for y in range(LANES):
        for x in range(LANES):
            quads[y * LANES + x] = cells[y >> shift, x >> shift] & bits == 0
