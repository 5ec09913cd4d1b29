"""Everything a model remembers. Each array has a leading stream axis."""

from typing import Any, NamedTuple

from gpu_ikl.model.arrays import Array
from gpu_ikl.model.layout import BATCH, FEATURES, LUMA, QUADS, SAMPLES, SCENE_FIELDS, Geometry


class State(NamedTuple):
    """S streams, N blocks, K components; `specification` gives the shapes and types."""

    # The background, per block.
    mean: Array
    variance: Array  # of the luma and the chroma residual, per quad
    basis: Array  # orthonormal rows, or rows of 0 where `spread` is 0
    spread: Array  # standard deviation of each coefficient
    count: Array  # frames learned, after forgetting
    # The linear predictor, per block.
    history: Array  # coefficients of the last frame and of the one before
    moments: Array
    # The last BATCH frames, in a ring, awaiting their block's update.
    recent: Array
    coefficients: Array
    gains: Array  # brightness relative to `mean`
    # What the step finds in the current frame.
    score: Array  # residual in standard deviations, per pixel
    balance: Array  # per block: share that is visible, brightness error, brightness
    features: Array
    # Per cell.
    level: Array  # typical ENERGY of the background
    last_seen: Array
    still: Array  # frames without change
    age: Array  # frames as foreground
    flags: Array
    hidden: Array  # bit i: not to be learned from the frame i steps back
    # Per stream.
    scene: Array


def specification(geometry: Geometry, rank: int) -> dict[str, tuple[tuple[int, ...], str]]:
    """Shape and type of each field. Rank 0 has one component that stays empty."""
    components = max(rank, 1)
    blocks = (geometry.streams, geometry.blocks)
    cells = (geometry.streams, *geometry.padded_cell_grid)
    return {
        "mean": ((*blocks, SAMPLES), "float32"),
        "variance": ((*blocks, 2, QUADS), "float32"),
        "basis": ((*blocks, components, LUMA), "int16"),
        "spread": ((*blocks, components), "float32"),
        "count": (blocks, "float32"),
        "history": ((*blocks, 2, components), "float32"),
        "moments": ((*blocks, 6, components), "float32"),
        "recent": ((*blocks, BATCH, SAMPLES), "int16"),
        "coefficients": ((*blocks, BATCH, components), "float32"),
        "gains": ((*blocks, BATCH), "float32"),
        "score": ((*blocks, LUMA), "uint8"),
        "balance": ((*blocks, 3), "float32"),
        "features": ((geometry.streams, FEATURES, *cells[1:]), "int16"),
        "level": (cells, "float32"),
        "last_seen": (cells, "int16"),
        "still": (cells, "uint8"),
        "age": (cells, "int32"),
        "flags": (cells, "uint8"),
        "hidden": (cells, "uint8"),
        "scene": ((geometry.streams, SCENE_FIELDS), "float32"),
    }


def allocate(xp: Any, geometry: Geometry, rank: int) -> State:
    """A state of zeros, in the arrays of the module `xp`."""
    fields = specification(geometry, rank)
    return State(**{name: xp.zeros(shape, dtype) for name, (shape, dtype) in fields.items()})
