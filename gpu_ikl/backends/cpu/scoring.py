"""Twin of `model.scoring` and `model.predictor`, for one block, which stays in the L1 cache."""

import numpy as np

from gpu_ikl.backends.cpu.simd import (
    LANES,
    Vector,
    fold,
    helper,
    inline,
    load,
    minimum,
    prefetch,
    scratch,
    splat,
    sqrt,
    store,
    storer,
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
from gpu_ikl.model import layout as at
from gpu_ikl.model.layout import BASIS_UNIT, LEVEL_UNIT, LUMA, MAX_RANK, QUADS, SAMPLES
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning

store_8, store_4, store_2 = storer(8), storer(4), storer(2)


@inline
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inline
def _fit(moments: np.ndarray, component: int, tuning: Tuning) -> tuple[float, float, float]:
    scale = (moments[0, component] + moments[2, component]) * 0.5 + 1e-3
    unit = 1 / scale
    last2 = moments[0, component] * unit + tuning.ridge
    before2 = moments[2, component] * unit + tuning.ridge
    cross, now2 = moments[1, component] * unit, moments[5, component] * unit
    last_now, before_now = moments[3, component] * unit, moments[4, component] * unit
    inverse = tuning.prediction / max(last2 * before2 - cross * cross, tuning.ridge**2)
    pole = tuning.damping
    second = _clip((last2 * before_now - cross * last_now) * inverse, pole * pole)
    first = _clip((before2 * last_now - cross * before_now) * inverse, pole - second / pole)
    return first, second, np.sqrt(max(now2 - first * last_now - second * before_now, 0) * scale)


@inline
def _observe(
    history: np.ndarray, moments: np.ndarray, component: int, now: float, rate: float
) -> None:
    last, before = history[0, component], history[1, component]
    moments[0, component] += rate * (last * last - moments[0, component])
    moments[1, component] += rate * (last * before - moments[1, component])
    moments[2, component] += rate * (before * before - moments[2, component])
    moments[3, component] += rate * (last * now - moments[3, component])
    moments[4, component] += rate * (before * now - moments[4, component])
    moments[5, component] += rate * (now * now - moments[5, component])
    history[0, component], history[1, component] = now, last


@inline
def _quad_sum(samples: np.ndarray, quad: int) -> Vector:
    upper = load(samples, quad) + load(samples, quad + QUADS)
    return upper + load(samples, quad + 2 * QUADS) + load(samples, quad + 3 * QUADS)


@helper
def score_block(
    state: State, tuning: Tuning, cell: int, stream: int, block: int, slot: int
) -> None:
    scene = state.scene[stream]
    gain = state.gains[stream, block, slot - 1] * scene[at.GAIN]
    state.gains[stream, block, slot] = gain
    if scene[at.MODE] == at.CHANGE:
        state.count[stream, block] = min(state.count[stream, block], tuning.restart_count)
    mean, seen = state.mean[stream, block], state.recent[stream, block, slot]
    basis, spread = state.basis[stream, block], state.spread[stream, block]
    history, moments = state.history[stream, block], state.moments[stream, block]
    active = active_components(spread)
    for sample in range(0, LUMA if scene[at.LIFT] else 0, LANES):
        store(mean, sample, load(mean, sample) + scene[at.LIFT] / gain)

    forecast = scratch(MAX_RANK)
    error = scratch(MAX_RANK)
    for component in range(active):
        first, second, error[component] = _fit(moments, component, tuning)
        guess = first * history[0, component] + second * history[1, component]
        forecast[component] = _clip(guess, tuning.spread_limit * spread[component])

    flags = block_cells(state.flags[stream], block, at.BLOCK // cell)
    present = any_bits(flags)
    visible = scratch(QUADS)
    if present & (at.GUARD | at.ABSORB):
        clear_quads(flags, at.GUARD | at.ABSORB, visible)
    else:
        for quad in range(0, QUADS, LANES):
            store(visible, quad, splat(1))

    residual = scratch(SAMPLES)
    brightness = scratch(QUADS)
    for sample in range(0, SAMPLES, LANES):
        store(residual, sample, load(mean, sample) * gain)
    for quad in range(0, QUADS, LANES):
        store(brightness, quad, _quad_sum(residual, quad) * 0.25)
    accumulate(residual, basis, forecast, active, 1 / BASIS_UNIT)
    for sample in range(0, SAMPLES, LANES):
        prefetch(mean, sample + SAMPLES)
        expected = minimum(load(residual, sample), tuning.white)
        store(residual, sample, load(seen, sample) * (1 / LEVEL_UNIT) - expected)
    shares = errors = levels = splat(0)
    for quad in range(0, QUADS, LANES):
        shares += load(visible, quad)
        levels += load(brightness, quad)
    state.balance[stream, block, 0] = total(shares) / QUADS
    state.balance[stream, block, 2] = total(levels) / QUADS

    widening = _correct(state, tuning, stream, block, slot, forecast, error, residual, visible)
    for quad in range(0, QUADS, LANES):
        errors += _quad_sum(residual, quad) * load(visible, quad)
    state.balance[stream, block, 1] = total(errors) / LUMA
    if present & (at.ABSORB | at.FOLLOW):
        _absorb(mean, residual, flags, gain, tuning)
    _measure(state, tuning, cell, stream, block, seen, residual, brightness, widening)


@inline
def _project(
    basis: np.ndarray, active: int, samples: np.ndarray, coefficients: np.ndarray
) -> tuple[float, float]:
    """Fill `coefficients`; returns the energy of the samples and that of the coefficients."""
    explained = 0.0
    for component in range(active):
        coefficients[component] = dot(basis[component], samples) / BASIS_UNIT
        explained += coefficients[component] ** 2
    return dot(samples, samples) if active else 0.0, explained


@inline
def _correct(
    state: State,
    tuning: Tuning,
    stream: int,
    block: int,
    slot: int,
    forecast: np.ndarray,
    error: np.ndarray,
    residual: np.ndarray,
    visible: np.ndarray,
) -> float:
    basis, spread = state.basis[stream, block], state.spread[stream, block]
    active, share = active_components(spread), state.balance[stream, block, 0]
    innovation = scratch(MAX_RANK)
    correction = scratch(MAX_RANK)
    variances = splat(0)
    for quad in range(0, QUADS if active else 0, LANES):
        variances += load(state.variance, (stream, block, 0, quad))
    usual = tuning.clear_residual * (4 * total(variances) + LUMA)
    energy, explained = _project(basis, active, residual, innovation)
    clear = share < 1 and energy - explained < usual
    for component in range(active):
        bound = tuning.spread_limit * spread[component]
        clear &= abs(forecast[component] + innovation[component]) <= bound
    if share < 1 and active and not clear:
        masked = scratch(LUMA)
        for sample in range(0, LUMA, LANES):
            store(masked, sample, load(residual, sample) * load(visible, sample % QUADS))
        energy, explained = _project(basis, active, masked, innovation)
    intrusion = 0 if clear else max(energy - explained / max(share, 1 / QUADS) - usual * share, 0)

    trust = 1.0 if clear else share**4
    rate = max(tuning.predictor_rate, 1 / state.count[stream, block]) * trust * tuning.learning
    coefficients = state.coefficients[stream, block, slot]
    uncorrected = 0.0
    for component in range(active):
        doubt = error[component] ** 2 + 1
        belief = doubt / (doubt + tuning.intrusion_weight * intrusion)
        change = innovation[component] * (1 if clear else belief / max(share, tuning.least_share))
        step = change if clear else _clip(change, tuning.correction_limit * error[component])
        correction[component], coefficients[component] = step, forecast[component] + step
        uncorrected += 0 if clear else error[component] ** 2 * (1 - belief * share)
        observed = coefficients[component] + (change - step) * trust * trust
        observed = _clip(observed, 2 * tuning.spread_limit * spread[component])
        _observe(
            state.history[stream, block],
            state.moments[stream, block],
            component,
            observed,
            rate * belief,
        )
    for component in range(active, len(spread)):
        coefficients[component] = 0
    accumulate(residual, basis, correction, active, -1 / BASIS_UNIT)
    return min(1 + tuning.uncorrected_weight * uncorrected / usual, tuning.max_widening)


@helper
def _absorb(
    mean: np.ndarray, residual: np.ndarray, flags: np.ndarray, gain: float, tuning: Tuning
) -> None:
    kept, unmoved = scratch(QUADS), scratch(QUADS)
    clear_quads(flags, at.ABSORB, kept)
    clear_quads(flags, at.FOLLOW, unmoved)
    for sample in range(0, SAMPLES, LANES):
        follow = (1 - load(unmoved, sample % QUADS)) * tuning.follow_rate
        taken = load(residual, sample) * (1 - load(kept, sample % QUADS) * (1 - follow))
        store(mean, sample, load(mean, sample) + taken / gain)
        store(residual, sample, load(residual, sample) - taken)


@inline
def _store_cells(plane: np.ndarray, y: int, x: int, sums: Vector, span: int, unit: float) -> None:
    """Store a block's row of cells, given sums over the `span` rows of quads in it."""
    sums = sums * (unit / (span * span))
    if span == 1:
        store(plane, (y, x), sums)
    elif span == 2:
        store_8(plane, (y, x), fold(sums))
    elif span == 4:
        store_4(plane, (y, x), fold(fold(sums)))
    else:
        store_2(plane, (y, x), fold(fold(fold(sums))))


@inline
def _measure(
    state: State,
    tuning: Tuning,
    cell: int,
    stream: int,
    block: int,
    seen: np.ndarray,
    residual: np.ndarray,
    brightness: np.ndarray,
    widening: float,
) -> None:
    features, score = state.features[stream], state.score[stream, block]
    variance, weight = state.variance[stream, block], tuning.variance_weight * widening
    floor = state.scene[stream, at.FLOOR] * tuning.floor_scale
    span, side = cell // 2, at.BLOCK // cell
    down, across = divmod(block, features.shape[2] // side)
    for row in range(side):
        energies = amplitudes = luma = blue = red = luma_error = blue_error = red_error = splat(0)
        for quad in range(row * span * LANES, (row + 1) * span * LANES, LANES):
            prefetch(variance, (2, quad))
            prefetch(variance, (3, quad))
            relative = load(brightness, quad) * (tuning.relative_floor * tuning.floor_scale)
            luma_noise = load(variance, (0, quad)) * weight + floor * floor
            chroma_noise = load(variance, (1, quad)) * weight
            chroma_noise += relative * relative * tuning.chroma_relative**2
            luma_weight = 1 / (luma_noise + relative * relative)
            cb, cr = load(residual, LUMA + quad), load(residual, LUMA + QUADS + quad)
            chroma_weight = tuning.chroma_weight / (
                chroma_noise + (floor * tuning.chroma_floor) ** 2
            )
            chroma = (cb * cb + cr * cr) * chroma_weight
            for sample in range(quad, LUMA, QUADS):
                error = load(residual, sample)
                energy = error * error * luma_weight + chroma
                amplitude = minimum(sqrt(energy) * at.SCORE_UNIT, 255)
                store(score, sample, amplitude)
                energies += minimum(energy, tuning.max_energy)
                amplitudes += amplitude
                luma_error += error
            luma += _quad_sum(seen, quad)
            blue, red = blue + load(seen, LUMA + quad), red + load(seen, LUMA + QUADS + quad)
            blue_error, red_error = blue_error + cb, red_error + cr
        y, x = down * side + row, across * side
        _store_cells(features[at.ENERGY], y, x, energies, span, at.ENERGY_UNIT / 4)
        _store_cells(features[at.AMPLITUDE], y, x, amplitudes, span, 0.25)
        _store_cells(features[at.SEEN], y, x, luma, span, 0.25)
        _store_cells(features[at.SEEN + 1], y, x, blue, span, 1.0)
        _store_cells(features[at.SEEN + 2], y, x, red, span, 1.0)
        _store_cells(features[at.EXPECTED], y, x, luma - luma_error * LEVEL_UNIT, span, 0.25)
        _store_cells(features[at.EXPECTED + 1], y, x, blue - blue_error * LEVEL_UNIT, span, 1.0)
        _store_cells(features[at.EXPECTED + 2], y, x, red - red_error * LEVEL_UNIT, span, 1.0)
