"""Twin of `model.learning` and `model.subspace`, for one block.

Σ′ is the Cholesky factor of the stacked rows' Gram matrix, which is what Gram-Schmidt would give,
and one-sided Jacobi rotations find its SVD. A row of Σ′ fits one vector.
"""

import numpy as np

from gpu_ikl.backends.cpu.simd import (
    LANES,
    helper,
    inline,
    load,
    minimum,
    prefetch,
    scratch,
    scratch_rows,
    splat,
    store,
    total,
)
from gpu_ikl.backends.cpu.vectors import (
    accumulate,
    active_components,
    any_bits,
    block_cells,
    clear_quads,
    dot,
)
from gpu_ikl.model.layout import (
    BASIS_UNIT,
    BATCH,
    BLOCK,
    JACOBI_SWEEPS,
    LEVEL_UNIT,
    LUMA,
    MAX_RANK,
    QUADS,
    SAMPLES,
)
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning


@helper
def update_block(
    state: State, tuning: Tuning, cell: int, stream: int, block: int, slot: int
) -> None:
    mean, gains = state.mean[stream, block], state.gains[stream, block]
    hidden = block_cells(state.hidden[stream], block, BLOCK // cell)
    visible = scratch_rows(BATCH, QUADS)
    present, shares = any_bits(hidden), splat(0)
    for frame in range(BATCH):
        bit = 1 << ((slot - frame) % BATCH)
        if present & bit:
            clear_quads(hidden, bit, visible[frame])
        for quad in range(0, QUADS, LANES):
            if not present & bit:
                store(visible, (frame, quad), splat(1))
            shares += load(visible, (frame, quad))

    # The frames are read across their planes, an order that the processor does not foresee.
    for sample in range(0, BATCH * SAMPLES, 2 * LANES):
        prefetch(state.recent, (stream, block, 0, sample))
    for sample in range(0, SAMPLES, LANES):
        prefetch(mean, sample)
    shift = scratch(SAMPLES)
    for sample in range(0, SAMPLES, LANES):
        store(shift, sample, splat(0))
    if total(shares) >= tuning.min_visible * BATCH * QUADS:
        _learn(state, tuning, stream, block, visible, shift)
    for sample in range(0, SAMPLES, LANES):
        store(mean, sample, load(mean, sample) * gains[slot] + load(shift, sample))
    for frame in range(BATCH):
        gains[frame] = 1


@helper
def _learn(
    state: State, tuning: Tuning, stream: int, block: int, visible: np.ndarray, shift: np.ndarray
) -> None:
    """Update everything but the mean, whose change is added to `shift`."""
    basis, spread = state.basis[stream, block], state.spread[stream, block]
    active = active_components(spread)
    past = state.count[stream, block] * tuning.forgetting
    count = past + BATCH
    state.count[stream, block] = count

    stack = scratch_rows(LANES, LUMA)
    for row in range(active + BATCH):
        weight = spread[row] * np.sqrt(past) / BASIS_UNIT if row < active else 0
        for sample in range(0, LUMA, LANES):
            store(
                stack,
                (row, sample),
                load(basis, (row, sample)) * weight if row < active else splat(0),
            )
    frames = stack[active : active + BATCH]
    for frame in range(BATCH):
        accumulate(
            frames[frame], basis, state.coefficients[stream, block, frame], active, 1 / BASIS_UNIT
        )
    _learn_residuals(state, tuning, stream, block, visible, frames, shift)
    for sample in range(0, LUMA, LANES):
        summed = splat(0)
        for frame in range(BATCH):
            summed += load(frames, (frame, sample))
        store(shift, sample, summed * (1 / count))
        common = summed * ((np.sqrt(past / count) - 1) / BATCH)
        for frame in range(BATCH):
            store(frames, (frame, sample), load(frames, (frame, sample)) + common)
    _learn_basis(state, tuning, stream, block, stack[: active + BATCH], shift)


@inline
def _learn_residuals(
    state: State,
    tuning: Tuning,
    stream: int,
    block: int,
    visible: np.ndarray,
    frames: np.ndarray,
    shift: np.ndarray,
) -> None:
    """Add the visible residuals to the predictions in `frames`; learn variances and chroma."""
    mean, recent = state.mean[stream, block], state.recent[stream, block]
    variance, count = state.variance[stream, block], state.count[stream, block]
    rate = max(tuning.variance_rate / BATCH, 1 / count)
    for quad in range(0, QUADS, LANES):
        luma, chroma = load(variance, (0, quad)), load(variance, (1, quad))
        luma_limit = tuning.variance_clip * (luma + tuning.luma_slack)
        chroma_limit = tuning.variance_clip * (chroma + tuning.chroma_slack)
        luma_excess = chroma_excess = blue = red = splat(0)
        for frame in range(BATCH):
            gain, weight = state.gains[stream, block, frame], load(visible, (frame, quad))
            squares = splat(0)
            for sample in range(quad, LUMA, QUADS):
                explained = load(frames, (frame, sample))
                seen = load(recent, (frame, sample)) * (1 / LEVEL_UNIT)
                error = (seen - gain * load(mean, sample) - explained) * weight
                store(frames, (frame, sample), explained + error)
                squares += error * error
            at_cb, at_cr = LUMA + quad, LUMA + QUADS + quad
            cb = (
                load(recent, (frame, at_cb)) * (1 / LEVEL_UNIT) - gain * load(mean, at_cb)
            ) * weight
            cr = (
                load(recent, (frame, at_cr)) * (1 / LEVEL_UNIT) - gain * load(mean, at_cr)
            ) * weight
            blue, red = blue + cb, red + cr
            luma_excess += minimum(squares * 0.25, luma_limit) - weight * luma
            chroma_excess += minimum((cb * cb + cr * cr) * 0.5, chroma_limit) - weight * chroma
        store(variance, (0, quad), luma + rate * luma_excess)
        store(variance, (1, quad), chroma + rate * chroma_excess)
        store(shift, LUMA + quad, blue * (1 / count))
        store(shift, LUMA + QUADS + quad, red * (1 / count))


@helper
def _learn_basis(
    state: State, tuning: Tuning, stream: int, block: int, stack: np.ndarray, shift: np.ndarray
) -> None:
    basis, spread = state.basis[stream, block], state.spread[stream, block]
    size, count = len(stack), state.count[stream, block]
    active = size - BATCH
    gram = scratch_rows(LANES, LANES)
    trace = 0.0
    for row in range(size):
        store(gram, (row, 0), splat(0))
        gram[row, row] = dot(stack[row], stack[row])
        trace += gram[row, row]
    if not active and trace <= tuning.min_spread**2 * count:
        return  # a still block: no component could be significant
    for row in range(size):
        for column in range(row):
            gram[row, column] = gram[column, row] = dot(stack[row], stack[column])
    factor = scratch_rows(LANES, LANES)
    energies = scratch(LANES)
    _cholesky(gram, factor, size, tuning.pivot_tolerance)
    _jacobi(factor, energies, size, tuning)

    # Row i of `factor` is now σ·v, so the new component is (factor[i] / σ²) @ stack.
    rotation = scratch_rows(LANES, LANES)
    moved = scratch(MAX_RANK)
    component = scratch(LUMA)
    for new in range(len(spread)):
        best = 0
        for row in range(size):
            best = row if energies[row] > energies[best] else best
        energy, energies[best] = energies[best], 0
        deviation = np.sqrt(energy / count)
        keep = deviation > max(tuning.min_spread, tuning.min_spread_ratio * spread[0] if new else 0)
        spread[new] = deviation if keep else 0
        store(rotation, (new, 0), splat(0))
        moved[new] = 0
        if keep or new < active:
            for sample in range(0, LUMA, LANES):
                store(component, sample, splat(0))
            if keep:
                accumulate(component, stack, factor[best], size, 1 / energy)
                moved[new] = dot(component, shift)
                for old in range(active):
                    overlap = total(load(factor, (best, 0)) * load(gram, (old, 0)))
                    rotation[new, old] = overlap / (energy * np.sqrt(gram[old, old]))
            for sample in range(0, LUMA, LANES):
                store(basis, (new, sample), load(component, sample) * BASIS_UNIT)
    _rebase(state.history[stream, block], state.moments[stream, block], rotation, moved, spread)


@inline
def _cholesky(gram: np.ndarray, factor: np.ndarray, size: int, tolerance: float) -> None:
    """factorᵀ·factor = gram. A row that depends on the earlier ones gives a row of 0."""
    for row in range(size):
        rest = load(gram, (row, 0))
        for earlier in range(row):
            rest -= factor[earlier, row] * load(factor, (earlier, 0))
        store(factor, (row, 0), rest)
        pivot = factor[row, row]
        store(
            factor,
            (row, 0),
            rest * (1 / np.sqrt(pivot) if pivot > tolerance * gram[row, row] else 0),
        )


@inline
def _jacobi(rows: np.ndarray, energies: np.ndarray, size: int, tuning: Tuning) -> None:
    """Rotate pairs of rows until all are orthogonal; `energies` gets their squared lengths."""
    one = np.float32(1)
    rotated = True
    for sweep in range(JACOBI_SWEEPS + 1):
        for row in range(size):
            energies[row] = total(load(rows, (row, 0)) * load(rows, (row, 0)))
        if not rotated or sweep == JACOBI_SWEEPS:
            break
        rotated = False
        # Pairs with one sum share no row, so the processor overlaps their rotations.
        for pair_sum in range(1, 2 * size - 2):
            for low in range(max(0, pair_sum - size + 1), (pair_sum + 1) // 2):
                high = pair_sum - low
                a, b = load(rows, (low, 0)), load(rows, (high, 0))
                overlap = total(a * b)
                if overlap * overlap <= tuning.jacobi_tolerance * (energies[low] + one) * (
                    energies[high] + one
                ):
                    continue
                rotated = True
                ratio = (energies[high] - energies[low]) / (overlap + overlap)
                tangent = np.copysign(one, ratio) / (abs(ratio) + np.sqrt(one + ratio * ratio))
                cosine = one / np.sqrt(one + tangent * tangent)
                store(rows, (low, 0), (a - tangent * b) * cosine)
                store(rows, (high, 0), (b + tangent * a) * cosine)
                energies[low] -= tangent * overlap
                energies[high] += tangent * overlap


@inline
def _rebase(
    history: np.ndarray,
    moments: np.ndarray,
    rotation: np.ndarray,
    moved: np.ndarray,
    spread: np.ndarray,
) -> None:
    rank = len(spread)
    before = scratch(MAX_RANK)
    for row in range(8):
        values = history[row] if row < 2 else moments[row - 2]
        for old in range(rank):
            before[old] = values[old]
        for new in range(rank):
            value, unknown = 0.0, 1.0
            for old in range(rank):
                weight = rotation[new, old]
                value += before[old] * (weight if row < 2 else weight * weight)
                unknown -= weight * weight
            if row < 2:
                value -= moved[new]
            elif row == 2 or row == 4 or row == 7:  # predictor.SQUARES
                value += max(unknown, 0) * spread[new] ** 2
            values[new] = value
