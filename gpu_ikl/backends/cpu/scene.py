"""Twin of `model.scene`, for one stream."""

import numpy as np

from gpu_ikl.backends.cpu.simd import (
    LANES,
    Vector,
    above,
    absolute,
    first_lanes,
    helper,
    inline,
    maximum,
    minimum,
    splat,
    strided_loader,
    total,
)
from gpu_ikl.backends.cpu.workspace import Workspace
from gpu_ikl.model import layout as at
from gpu_ikl.model.layout import SHIFT_RADIUS, TILE
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning

load_tiles = strided_loader(TILE)


@helper
def assess(state: State, tuning: Tuning, work: Workspace, stream: int) -> None:
    scene = state.scene[stream]
    if not tuning.learning:
        scene[at.LIFT], scene[at.MODE] = 0, at.STEADY
        return
    view = _survey(work, scene[at.FLOOR], tuning)
    relit, tinted, lost_share, broken, fill, covered_share, jump = view
    lost = broken > tuning.broken_share and lost_share > tuning.lost_share
    shifted = broken > tuning.broken_share and _is_shifted(work, tuning)
    scattered = broken > tuning.scattered_share and fill < tuning.scattered_fill
    covered = covered_share > tuning.covered_share
    doubt = (lost or shifted) and not covered
    pending = scene[at.PENDING] + 1 if lost or shifted or scattered else 0
    patience = tuning.shift_patience if shifted else tuning.lost_patience
    change = pending >= (patience if doubt else tuning.long_patience)
    change = change or relit > tuning.relit_share or tinted > tuning.tinted_share

    gain, lift, brightness = _lighting_step(state.balance[stream], tuning)
    if change or doubt:
        gain = lift = 0
    step = gain + lift / (abs(brightness) + 1)
    trend = 0 if change else tuning.trend_memory * scene[at.TREND] + step
    drift = 0 if change else tuning.drift_memory * scene[at.DRIFT] + step
    ramp = abs(trend) > (tuning.ramp_end if scene[at.MODE] == at.RAMP else tuning.ramp_trend)
    event = change or (ramp and abs(drift) > tuning.ramp_drift)

    mode = at.DOUBT if doubt else at.RAMP if ramp else at.STEADY
    scene[at.MODE] = at.CHANGE if change else mode
    scene[at.GAIN] = jump if change else 1 + min(max(gain, -0.5), 1)
    scene[at.LIFT] = lift
    scene[at.TREND], scene[at.DRIFT], scene[at.PENDING] = trend, drift, 0 if change else pending
    scene[at.CHANGES] += event and scene[at.CALM] > tuning.settling
    scene[at.CALM] = 0 if event else scene[at.CALM] + 1
    scene[at.MATURITY] = 0 if change else scene[at.MATURITY] + 1
    floor = np.hypot(tuning.noise_floor * scene[at.NOISE], tuning.brightness_floor * brightness)
    scene[at.FLOOR] = min(max(floor, tuning.min_floor), tuning.max_floor)
    scene[at.FLOOR] *= tuning.ramp_floor if ramp else 1
    scene[at.STRETCH] *= 0.5 if abs(brightness) > tuning.overflow else 1
    if change and covered:
        for y in range(state.flags.shape[1]):
            for x in range(state.flags.shape[2]):
                state.flags[stream, y, x] = 0


@inline
def _lighting_step(balance: np.ndarray, tuning: Tuning) -> tuple[float, float, float]:
    """The step of the gain, the lift, and the mean brightness."""
    one = level = level2 = offset = slope = mean = 0.0
    for block in range(len(balance)):
        share, brightness = balance[block, 0], balance[block, 2]
        scale = abs(brightness) + tuning.dark
        change = balance[block, 1] / (max(share, 1 / at.QUADS) * scale)
        change = min(max(change, -tuning.gain_limit), tuning.gain_limit)
        weight = share**4 / ((1 + (change / tuning.gain_scale) ** 2) ** 2 * len(balance))
        one, level, level2 = (
            one + weight,
            level + weight * brightness,
            level2 + weight * brightness**2,
        )
        offset, slope = (
            offset + weight * change * scale,
            slope + weight * change * scale * brightness,
        )
        mean += brightness / len(balance)
    level2 += tuning.gain_prior * mean * mean + 1
    one = one * (1 + tuning.lift_ridge) + tuning.gain_prior
    lift = (level2 * offset - level * slope) / (one * level2 - level * level)
    lift *= abs(lift) > tuning.min_lift
    return (slope - level * lift) / level2, lift, mean


@inline
def _tile_means(work: Workspace, top: int, left: int, tuning: Tuning) -> tuple[Vector, ...]:
    """Means over 16 tiles side by side."""
    seen = expected = seen2 = expected2 = product = hit = cover = blue = red = unusual = splat(0)
    for y in range(top + 1, top + 1 + TILE):
        index = (y, left + 1)
        frame, model = load_tiles(work.seen, index), load_tiles(work.expected, index)
        excess, guarded = load_tiles(work.excess, index), load_tiles(work.guarded, index)
        cb, cr = load_tiles(work.blue_tint, index), load_tiles(work.red_tint, index)
        for x in range(TILE):
            blue, red, unusual = blue + cb[x], red + cr[x], unusual + excess[x]
            a, b = frame[x] * (1 / at.LEVEL_UNIT), model[x] * (1 / at.LEVEL_UNIT)
            seen, expected, product = seen + a, expected + b, product + a * b
            seen2, expected2 = seen2 + a * a, expected2 + b * b
            hit, cover = hit + above(excess[x], tuning.disturbance), cover + guarded[x]
    unit = 1 / TILE**2
    tint = (absolute(blue) + absolute(red)) * (unit / at.LEVEL_UNIT)
    return (
        seen * unit,
        expected * unit,
        seen2 * unit,
        expected2 * unit,
        product * unit,
        hit * unit,
        cover * unit,
        tint * above(unusual * unit, tuning.tint_excess),
    )


@helper
def _survey(work: Workspace, floor: float, tuning: Tuning) -> tuple[float, ...]:
    rows, columns = work.rows // TILE, work.columns // TILE
    relit = textures = lost = witnesses = damaged = weights = covered = splat(0)
    seen_free = expected_free = free_tiles = hits = broken_tiles = tinted = splat(0)
    for row in range(rows):
        for column in range(0, columns, LANES):
            real = first_lanes(columns - column)
            seen, mean, seen2, mean2, product, hit, cover, tint = _tile_means(
                work, row * TILE, column * TILE, tuning
            )
            variance, covariance = mean2 - mean * mean, product - seen * mean
            relative = tuning.relative_floor * mean
            texture = variance / (floor * floor + relative * relative)
            textured, broken = above(texture, 1) * real, above(hit, tuning.broken_cells)
            needed = tuning.relit_correlation**2 * variance * (seen2 - seen * seen)
            alike = above(covariance * absolute(covariance), needed)
            witness = maximum(textured, tuning.flat_witness * real)
            weight = minimum(maximum(texture, tuning.flat_weight), 1) * real
            free = real * (1 - above(cover, 0))
            step = tuning.relit_change * (absolute(mean) + tuning.dark)
            recoloured = above(tint, tuning.relit_tint * floor)
            relit += alike * maximum(above(absolute(seen - mean), step), recoloured) * textured
            tinted += recoloured * above(splat(floor), absolute(seen - mean)) * real
            textures, covered = textures + textured, covered + cover * real
            lost, witnesses = lost + broken * witness, witnesses + witness
            damaged, weights = damaged + broken * weight, weights + weight
            hits, broken_tiles = hits + hit * broken * real, broken_tiles + broken * real
            seen_free += absolute(seen) * free
            expected_free, free_tiles = expected_free + absolute(mean) * free, free_tiles + free
    tiles, free_count = rows * columns, total(free_tiles) + 1e-3
    return (
        total(relit) / (total(textures) + tuning.relit_prior * tiles + 1.0),
        total(tinted) / (tiles + 1.0),
        total(lost) / (total(witnesses) + 1e-6),
        total(damaged) / (total(weights) + 1e-6),
        total(hits) / (total(broken_tiles) + 1e-6),
        total(covered) / (tiles + 1e-6),
        (total(seen_free) + free_count) / (total(expected_free) + free_count),
    )


@helper
def _is_shifted(work: Workspace, tuning: Tuning) -> bool:
    rows, columns = work.rows - 2 * SHIFT_RADIUS, work.columns - 2 * SHIFT_RADIUS
    least, unshifted = np.inf, 0.0
    for down in range(2 * SHIFT_RADIUS + 1):
        for right in range(2 * SHIFT_RADIUS + 1):
            errors = splat(0)
            for y in range(1, rows + 1, TILE):
                for x in range(0, columns, TILE * LANES):
                    probes = load_tiles(work.seen, (y + SHIFT_RADIUS, x + 1 + SHIFT_RADIUS))[0]
                    shifted = load_tiles(work.expected, (y + down, x + 1 + right))[0]
                    errors += absolute(probes - shifted) * first_lanes((columns - x) / TILE)
            least = min(least, total(errors))
            if down == SHIFT_RADIUS and right == SHIFT_RADIUS:
                unshifted = total(errors)
    return least < tuning.shift_gain * unshifted
