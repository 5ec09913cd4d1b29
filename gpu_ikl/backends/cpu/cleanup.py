"""Twin of `model.cleanup`, for one stream. Each loop touches few arrays, so that it vectorises."""

import numpy as np

from gpu_ikl.backends.cpu.regions import judge
from gpu_ikl.backends.cpu.scene import assess
from gpu_ikl.backends.cpu.simd import helper, inline
from gpu_ikl.backends.cpu.workspace import Workspace
from gpu_ikl.model import layout as at
from gpu_ikl.model.layout import ALARM, CANDIDATE, FOUND, GHOST, SEED, SOLID
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning

f32, u8 = np.float32, np.uint8
MOVING = at.ABSORB | at.FOLLOW


@helper
def clean_stream(
    state: State, tuning: Tuning, work: Workspace, stream: int, mask: np.ndarray
) -> None:
    """Draw into `mask`, H×W of zeros."""
    _gather(state, tuning, work, stream)
    assess(state, tuning, work, stream)
    _mark_candidates(state.flags[stream], state.level[stream], tuning, work)
    judge(state, tuning, work, stream)
    mode = state.scene[stream, at.MODE]
    if mode < at.DOUBT:
        _set_flags(state.flags[stream], state.age[stream], tuning, work)
    if tuning.learning:
        _advance(state, tuning, work, stream, mode)
    _learn_levels(state, tuning, work, stream, mode >= at.DOUBT)
    _render(state, tuning, work, stream, mode >= at.DOUBT, mask)


@inline
def _repeat_border(grid: np.ndarray, rows: int, columns: int) -> None:
    for y in range(1, rows + 1):
        grid[y, 0], grid[y, columns + 1] = grid[y, 1], grid[y, columns]
    for x in range(columns + 2):
        grid[0, x], grid[rows + 1, x] = grid[1, x], grid[rows, x]


@helper
def _spread_marks(work: Workspace) -> None:
    """Fill `anywhere` and `everywhere` from `marks`."""
    _repeat_border(work.marks, work.rows, work.columns)
    for y in range(work.rows):
        up, mid, low = work.marks[y], work.marks[y + 1], work.marks[y + 2]
        anywhere, everywhere = work.anywhere[y + 1], work.everywhere[y + 1]
        for x in range(work.columns):
            near = up[x] | up[x + 1] | up[x + 2] | mid[x] | mid[x + 1] | mid[x + 2]
            anywhere[x + 1] = near | low[x] | low[x + 1] | low[x + 2]
        for x in range(work.columns):
            near = up[x] & up[x + 1] & up[x + 2] & mid[x] & mid[x + 1] & mid[x + 2]
            everywhere[x + 1] = near & low[x] & low[x + 1] & low[x + 2]


@helper
def _gather(state: State, tuning: Tuning, work: Workspace, stream: int) -> None:
    features = state.features[stream]
    for y in range(work.rows):
        energy, level, excess = features[at.ENERGY, y], state.level[stream, y], work.excess[y + 1]
        for x in range(work.columns):
            excess[x + 1] = (
                f32(energy[x]) * f32(1 / at.ENERGY_UNIT) - tuning.level_weight * level[x]
            )
        for x in range(work.columns):
            work.seen[y + 1, x + 1] = features[at.SEEN, y, x]
        for x in range(work.columns):
            work.expected[y + 1, x + 1] = features[at.EXPECTED, y, x]
        for plane, tint in ((1, work.blue_tint[y + 1]), (2, work.red_tint[y + 1])):
            seen, expected = features[at.SEEN + plane, y], features[at.EXPECTED + plane, y]
            for x in range(work.columns):
                tint[x + 1] = f32(seen[x]) - f32(expected[x])
        for x in range(work.columns):
            work.guarded[y + 1, x + 1] = state.flags[stream, y, x] & at.GUARD > 0
    _repeat_border(work.excess, work.rows, work.columns)


@helper
def _mark_candidates(
    flags: np.ndarray, levels: np.ndarray, tuning: Tuning, work: Workspace
) -> None:
    for y in range(work.rows):
        up, mid, low = work.excess[y], work.excess[y + 1], work.excess[y + 2]
        marks, before, level = work.marks[y + 1], flags[y], levels[y]
        for x in range(work.columns):
            near = (up[x] + mid[x] + low[x]) + (up[x + 1] + mid[x + 1] + low[x + 1])
            near = (near + (up[x + 2] + mid[x + 2] + low[x + 2])) * f32(1 / 9)
            evidence = max(near, tuning.speck_weight * mid[x + 1])
            head_start = max(tuning.persistence - tuning.persistence_level * level[x], f32(0))
            head_start *= f32(before[x] & at.INTERIOR > 0)
            marks[x + 1] = (evidence + head_start > tuning.low) * CANDIDATE | (
                evidence > tuning.high
            ) * SEED
    for closing in (work.anywhere, work.everywhere):
        _spread_marks(work)
        for y in range(1, work.rows + 1):
            marks, near = work.marks[y], closing[y]
            for x in range(work.columns):
                marks[x + 1] = marks[x + 1] & SEED | near[x + 1] & CANDIDATE


@helper
def _set_flags(flags: np.ndarray, ages: np.ndarray, tuning: Tuning, work: Workspace) -> None:
    hold = tuning.hold if tuning.learning else f32(np.inf)
    _spread_marks(work)
    for y in range(work.rows):
        marks, anywhere, everywhere = (
            work.marks[y + 1],
            work.anywhere[y + 1],
            work.everywhere[y + 1],
        )
        row, age = flags[y], ages[y]
        for x in range(work.columns):
            mark, near = marks[x + 1], anywhere[x + 1]
            due = (mark & FOUND > 0) & (f32(age[x]) == hold)
            row[x] = (
                row[x] & at.STICKY_FLAGS
                | (mark & SOLID > 0) * at.OBJECT
                | (everywhere[x + 1] & SOLID > 0) * at.INTERIOR
                | (mark & (ALARM | SOLID) == ALARM) * at.SHADOW
                | (near & ALARM > 0) * at.GUARD
                | ((near & GHOST > 0) | due) * at.ABSORB
            )


@helper
def _advance(state: State, tuning: Tuning, work: Workspace, stream: int, mode: float) -> None:
    """Apply the scene's mode to the flags, then advance `hidden` and `age`."""
    held = mode >= at.DOUBT
    kept = u8(at.LASTING_FLAGS if held else 255)
    when_free = u8(at.ABSORB if mode == at.CHANGE else at.FOLLOW if mode == at.RAMP else 0)
    calm, maturity = state.scene[stream, at.CALM], state.scene[stream, at.MATURITY]
    counted = u8(0 if held else FOUND)
    for y in range(work.rows):
        flags, hidden, age = state.flags[stream, y], state.hidden[stream, y], state.age[stream, y]
        marks = work.marks[y + 1]
        for x in range(work.columns):
            guarded = flags[x] & at.GUARD > 0
            flags[x] = flags[x] & kept | when_free * (not guarded)
            hidden[x] = hidden[x] << 1 | (guarded | held)
        if calm <= tuning.settling:
            _renew_stale(flags[: work.columns], age, state.still[stream, y], mode, calm, tuning)
        if maturity <= tuning.unsure_period:
            _renew_unsure(flags[: work.columns], state.still[stream, y], maturity, tuning)
        for x in range(work.columns):
            older, same = np.int32(min(age[x] + 1, at.MAX_AGE)), np.int32(age[x] * (hidden[x] > 0))
            age[x] = older if marks[x + 1] & counted else same
        for x in range(work.columns):
            hidden[x] |= 255 * (flags[x] & MOVING > 0)


@helper
def _renew_stale(
    flags: np.ndarray, age: np.ndarray, still: np.ndarray, mode: float, calm: float, tuning: Tuning
) -> None:
    for x in range(len(flags)):
        if mode == at.CHANGE and flags[x] & at.OBJECT and age[x] < tuning.stale_age:
            flags[x] |= at.STALE
        if calm >= tuning.settling:
            flags[x] &= ~at.STALE
        settled = min(still[x], calm - 2) == tuning.stale_frames
        if flags[x] & at.STALE and settled:
            flags[x] |= at.ABSORB


@helper
def _renew_unsure(flags: np.ndarray, still: np.ndarray, maturity: float, tuning: Tuning) -> None:
    for x in range(len(flags)):
        if maturity >= tuning.unsure_period:
            flags[x] &= ~at.UNSURE
        if flags[x] & at.UNSURE and still[x] >= tuning.unsure_frames:
            flags[x] = flags[x] ^ at.UNSURE | (at.ABSORB if flags[x] & at.GUARD else 0)


@helper
def _learn_levels(state: State, tuning: Tuning, work: Workspace, stream: int, held: bool) -> None:
    rate = max(
        tuning.level_rate,
        tuning.young_rate / (state.scene[stream, at.MATURITY] + tuning.young_frames),
    )
    learning = 0 if held else tuning.learning
    usual_rate, expired_rate = f32(rate * learning), f32(max(rate, tuning.expired_rate) * learning)
    rise, fall = tuning.level_quantile, f32(tuning.level_quantile - 1)
    limit = f32(tuning.still_change * at.LEVEL_UNIT)
    for y in range(work.rows):
        seen, energy = state.features[stream, at.SEEN, y], state.features[stream, at.ENERGY, y]
        last_seen, still = state.last_seen[stream, y], state.still[stream, y]
        level, flags, marks = state.level[stream, y], state.flags[stream, y], work.marks[y + 1]
        for x in range(work.columns):
            still[x] = min(still[x] + 1, 255) * (abs(f32(seen[x]) - f32(last_seen[x])) < limit)
            last_seen[x] = seen[x]
        for x in range(work.columns):
            down = fall * tuning.still_boost if f32(still[x]) >= tuning.still_frames else fall
            direction = rise if f32(energy[x]) * f32(1 / at.ENERGY_UNIT) > level[x] else down
            rate = expired_rate if marks[x + 1] & FOUND else usual_rate
            free = f32(flags[x] & (at.GUARD | MOVING) == 0)
            level[x] = max(level[x] + rate * (level[x] + f32(1)) * direction * free, f32(0))


@inline
def _peak(amplitude: np.ndarray, work: Workspace, y: int, x: int) -> int:
    peak = 0
    for row in range(max(y - at.PEAK_RADIUS, 0), min(y + at.PEAK_RADIUS + 1, work.rows)):
        for column in range(max(x - at.PEAK_RADIUS, 0), min(x + at.PEAK_RADIUS + 1, work.columns)):
            peak = max(peak, amplitude[row, column])
    return peak


@helper
def _render(
    state: State, tuning: Tuning, work: Workspace, stream: int, held: bool, mask: np.ndarray
) -> None:
    height, width = mask.shape
    across, cell = -(-width // at.BLOCK), work.cell
    for y in range(work.rows):
        flags = state.flags[stream, y]
        bottom = min((y + 1) * cell, height)
        for x in range(work.columns):
            if not flags[x] & (at.OBJECT | at.SHADOW):
                continue
            label, threshold = tuning.shadow_label, tuning.outline_score * at.SCORE_UNIT
            if flags[x] & at.OBJECT:
                label = 255
                if not flags[x] & at.INTERIOR:
                    peak = _peak(state.features[stream, at.AMPLITUDE], work, y, x)
                    threshold = np.maximum(tuning.outline_share * f32(peak), threshold)
            least = 0 if flags[x] & at.INTERIOR else 255 if held else int(min(threshold, 255))
            score = state.score[stream, y * cell // at.BLOCK * across + x * cell // at.BLOCK]
            for row in range(y * cell, bottom):
                line = row % 2 * 2 * at.QUADS + row % at.BLOCK // 2 * at.QUAD_SIDE
                for column in range(x * cell, min((x + 1) * cell, width)):
                    sample = line + column % 2 * at.QUADS + column % at.BLOCK // 2
                    mask[row, column] = u8(label) if least == 0 or score[sample] >= least else 0
