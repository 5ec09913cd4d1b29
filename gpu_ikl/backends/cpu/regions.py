"""Twin of `model.regions` and `model.shadows`, for one stream. Only candidate cells cost time."""

import numpy as np

from gpu_ikl.backends.cpu.simd import helper, inline
from gpu_ikl.backends.cpu.workspace import Workspace
from gpu_ikl.model import layout as at
from gpu_ikl.model.layout import ALARM, CANDIDATE, DIM, EXPECTED, FOUND, GHOST, SEED, SEEN, SOLID
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning

LEVEL = 1 / at.LEVEL_UNIT


@inline
def _root(parents: np.ndarray, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@inline
def _candidate(work: Workspace, index: int) -> tuple[int, int]:
    return work.candidates[index, 0] + 0, work.candidates[index, 1] + 0  # widened to 64 bits


@inline
def _vote(value: float) -> int:
    return int(np.rint(min(max(value, -at.MAX_VOTE), at.MAX_VOTE)))


@helper
def judge(state: State, tuning: Tuning, work: Workspace, stream: int) -> None:
    """Add GHOST, FOUND, ALARM and SOLID to the CANDIDATE and SEED bits in `work.marks`."""
    marks, parents, features = work.marks, work.parents, state.features[stream]
    calm, floor = state.scene[stream, at.CALM], state.scene[stream, at.FLOOR]
    pitch, count = work.columns + work.columns % 2, 0
    for y in range(work.rows):
        for x in range(work.columns):
            if marks[y + 1, x + 1] & CANDIDATE:
                work.candidates[count, 0], work.candidates[count, 1] = y, x
                count += 1

    for index in range(count):
        y, x = _candidate(work, index)
        cell = y * pitch + x
        parents[cell] = cell
        if x and marks[y + 1, x] & CANDIDATE:
            parents[cell] = parents[cell - 1]
        else:
            for column in range(at.TALLIES):
                work.tallies[cell // 2, column] = 0
        if y and marks[y, x + 1] & CANDIDATE:
            first, second = _root(parents, cell), _root(parents, cell - pitch)
            parents[max(first, second)] = min(first, second)
        if _is_dim(features, y, x, floor, tuning):
            marks[y + 1, x + 1] |= DIM

    for index in range(count):
        y, x = _candidate(work, index)
        tally = work.tallies[_root(parents, y * pitch + x) // 2]
        level = _nearby_level(state.level[stream], work, y, x) * tuning.level_weight
        age = state.age[stream, y, x]
        stranded = calm - tuning.stranded_after < age < calm + tuning.stranded_before
        still = state.still[stream, y, x] >= tuning.still_frames
        stranded &= calm < tuning.settling and still
        softness, ghostliness = _outline_votes(features, work, y, x, tuning)
        tally[at.SEEDS] += marks[y + 1, x + 1] & SEED > 0
        tally[at.MASS] += _vote(work.excess[y + 1, x + 1] / (level * level + tuning.mass_slack))
        pattern = 0.0
        if work.excess[y + 1, x + 1] > tuning.low:
            pattern = _pattern_votes(features, work, y, x, tuning)
        tally[at.SOFTNESS] += _vote(softness + tuning.pattern_veto * min(pattern, 0))
        tally[at.PATTERN] += _vote(pattern if still else min(pattern, 0))
        tally[at.GHOSTLINESS] += _vote(ghostliness - tuning.ghost_area * (pattern < 0))
        tally[at.LASTING] += 1 if age >= tuning.ghost_age else -tuning.young_votes
        tally[at.STRANDED] += 1 if stranded else -tuning.moving_votes
        leaf = age >= tuning.restless_age and state.still[stream, y, x] == 0
        leaf &= features[at.ENERGY, y, x] < tuning.restless_energy * at.ENERGY_UNIT
        tally[at.RESTLESS] += tuning.restless_votes if leaf else -1
        if marks[y + 1, x + 1] & DIM:
            work.votes[y + 1, x + 1] = _shadow_votes(features, work, y, x, tuning)

    for index in range(count):
        y, x = _candidate(work, index)
        tally = work.tallies[_root(parents, y * pitch + x) // 2]
        if tally[at.SEEDS] and tally[at.MASS] >= tuning.min_mass and tally[at.SOFTNESS] <= 0:
            ghost = tally[at.GHOSTLINESS] > 0 or tally[at.PATTERN] > 0
            ghost = (ghost and tally[at.LASTING] > 0) or tally[at.STRANDED] > 0
            expired = (
                state.age[stream, y, x] >= tuning.hold
                or tally[at.RESTLESS] > tuning.restless_majority
            )
            if tuning.learning and (ghost or expired):
                marks[y + 1, x + 1] |= GHOST if ghost else FOUND
            else:
                shadow = (
                    marks[y + 1, x + 1] & DIM and _nearby_votes(work, y, x) > tuning.shadow_votes
                )
                marks[y + 1, x + 1] |= FOUND | ALARM | (0 if shadow else SOLID)
    for index in range(count):
        work.votes[work.candidates[index, 0] + 1, work.candidates[index, 1] + 1] = 0


@inline
def _along(work: Workspace, y: int, x: int, down: int, right: int) -> tuple[int, int]:
    return min(max(y + down, 0), work.rows - 1), min(max(x + right, 0), work.columns - 1)


@inline
def _nearby_level(levels: np.ndarray, work: Workspace, y: int, x: int) -> np.float32:
    level = np.float32(0)
    for down in (-at.LEVEL_REACH, 0, at.LEVEL_REACH):
        for right in (-at.LEVEL_REACH, 0, at.LEVEL_REACH):
            level += levels[_along(work, y, x, down, right)]
    return level / 9


@inline
def _pattern_votes(features: np.ndarray, work: Workspace, y: int, x: int, tuning: Tuning) -> float:
    ratio = features[SEEN, y, x] / max(features[EXPECTED, y, x], at.LEVEL_UNIT)
    votes = 0.0
    for other_y, other_x in (_along(work, y, x, 1, 0), _along(work, y, x, 0, 1)):
        found = (features[SEEN, other_y, other_x] - features[SEEN, y, x]) * LEVEL
        relit = ratio * (features[EXPECTED, other_y, other_x] - features[EXPECTED, y, x]) * LEVEL
        edge = max(abs(found), abs(relit))
        if edge > tuning.pattern_edge:
            votes += (found * relit / (edge * edge) - tuning.pattern_likeness) * at.VOTE_UNIT
    return votes


@inline
def _outline_votes(
    features: np.ndarray, work: Workspace, y: int, x: int, tuning: Tuning
) -> tuple[float, float]:
    softness = ghostliness = 0.0
    for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        next_y, next_x = _along(work, y, x, down, right)
        if work.marks[next_y + 1, next_x + 1] & CANDIDATE:
            continue
        in_y, in_x = _along(work, y, x, -down, -right)
        if not work.marks[in_y + 1, in_x + 1] & CANDIDATE:
            in_y, in_x = y, x
        far_y, far_x = _along(work, y, x, 2 * down, 2 * right)
        in_model = in_frame = 0
        for plane in range(3):
            seen, expected = (
                features[SEEN + plane, in_y, in_x],
                features[EXPECTED + plane, in_y, in_x],
            )
            if plane == 0:
                beyond = features[SEEN, next_y, next_x] - features[EXPECTED, next_y, next_x]
                softness += np.sign(seen - expected) * beyond
            softness -= tuning.softness * abs(seen - expected)
            in_model += abs(expected - features[EXPECTED + plane, far_y, far_x])
            in_frame += abs(seen - features[SEEN + plane, far_y, far_x])
        gone = max(tuning.ghost_ratio * in_model - in_frame, 0)
        for distance in range(2, at.GHOST_CLEARANCE + 1, 2):
            far_y, far_x = _along(work, y, x, distance * down, distance * right)
            gone *= work.marks[far_y + 1, far_x + 1] & CANDIDATE == 0
        ghostliness += gone - tuning.ghost_veto * max(in_frame - in_model, 0)
    return softness * LEVEL, ghostliness * LEVEL


@inline
def _dimming(features: np.ndarray, y: int, x: int) -> tuple[float, float]:
    """A cell's brightness over the expected, and the squared colour error that this leaves."""
    ratio = features[SEEN, y, x] / max(features[EXPECTED, y, x], at.LEVEL_UNIT)
    blue = (features[SEEN + 1, y, x] - ratio * features[EXPECTED + 1, y, x]) * LEVEL
    red = (features[SEEN + 2, y, x] - ratio * features[EXPECTED + 2, y, x]) * LEVEL
    return ratio, blue * blue + red * red


@inline
def _is_dim(features: np.ndarray, y: int, x: int, floor: float, tuning: Tuning) -> bool:
    ratio, hue_error = _dimming(features, y, x)
    hue_limit = tuning.shadow_hue * (floor * tuning.chroma_floor) ** 2
    return (
        (tuning.shadow_darkest < ratio) & (ratio < tuning.shadow_lightest) & (hue_error < hue_limit)
    )


@inline
def _shadow_votes(features: np.ndarray, work: Workspace, y: int, x: int, tuning: Tuning) -> int:
    ratio, hue_error = _dimming(features, y, x)
    tolerance = tuning.shadow_tolerance * min(ratio, 1 - ratio)
    colour = (features[EXPECTED + 1, y, x] * LEVEL) ** 2 + (
        features[EXPECTED + 2, y, x] * LEVEL
    ) ** 2
    votes = 0
    if colour > tuning.shadow_colour**2:
        votes = 1 if hue_error < tolerance * tolerance * colour else -1
    for other_y, other_x in ((y + 1, x), (y, x + 1)):
        if (
            other_y < work.rows
            and other_x < work.columns
            and work.marks[other_y + 1, other_x + 1] & DIM
        ):
            edge = (features[EXPECTED, other_y, other_x] - features[EXPECTED, y, x]) * LEVEL
            error = abs(
                (features[SEEN, other_y, other_x] - features[SEEN, y, x]) * LEVEL - ratio * edge
            )
            if error < tolerance * abs(edge):
                votes += abs(edge) > tuning.shadow_edge
            else:
                votes -= error > tuning.shadow_edge / 2
    return votes


@inline
def _nearby_votes(work: Workspace, y: int, x: int) -> int:
    votes = 0
    for down in range(-at.SHADOW_RADIUS, at.SHADOW_RADIUS + 1):
        for right in range(-at.SHADOW_RADIUS, at.SHADOW_RADIUS + 1):
            near_y, near_x = _along(work, y, x, down, right)
            votes += work.votes[near_y + 1, near_x + 1]
    return votes
