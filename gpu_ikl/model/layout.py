"""Sizes, indices and flags that all back ends share. The kernels get each integer as a define.

A frame is cut into blocks, each with its own subspace. A block is stored as six planes of 16×16
quads (2×2 pixels): the four luma pixels of every quad, then Cb and Cr. All six line up, so vector
code needs no shuffles. Objects are found on a grid of cells, which grow with the resolution.
"""

from typing import NamedTuple

from gpu_ikl.model.arrays import Array, enlarge, namespace, pool

BLOCK = 32
QUAD_SIDE = BLOCK // 2
QUADS = QUAD_SIDE**2
LUMA = 4 * QUADS
SAMPLES = 6 * QUADS

BATCH = 8  # frames between a block's updates: one bit each in `State.hidden`
MAX_RANK = 8  # with BATCH, the 16 rows that the twins' small SVD holds
JACOBI_SWEEPS = 12

# Fixed point: stored integer = value × unit.
LEVEL_UNIT = 8
BASIS_UNIT = 32767
SCORE_UNIT = 16
ENERGY_UNIT = 256
MAX_STORED = 32767
MISSING = -32768  # a non-finite pixel of a device frame

# Planes of `State.features`. SEEN and EXPECTED each start a run of Y, Cb, Cr.
ENERGY, AMPLITUDE, SEEN, EXPECTED, FEATURES = 0, 1, 2, 5, 8

# Bits of `State.flags`.
OBJECT = 1
INTERIOR = 2  # an object cell with object cells all round
SHADOW = 4
GUARD = 8  # in or beside an object or shadow: not learned
ABSORB = 16  # the next frame becomes the background
FOLLOW = 32  # the background moves part of the way to the next frame
STALE = 64  # hidden by a moving object when the scene changed, so still showing the old one
UNSURE = 128  # crossed during warm-up, and not seen at rest since
STICKY_FLAGS = STALE | UNSURE
LASTING_FLAGS = OBJECT | INTERIOR | SHADOW | GUARD | STICKY_FLAGS

MAX_AGE = 2**30

# Bits that the twins' clean-up marks cells with, within a frame.
CANDIDATE, SEED, DIM, FOUND, GHOST, ALARM, SOLID = (1 << bit for bit in range(7))

# Columns of `State.scene`.
STRETCH, OFFSET, NOISE, FLOOR, GAIN, LIFT, TREND, DRIFT = range(8)
MODE, PENDING, CALM, MATURITY, CHANGES, SCENE_FIELDS = range(8, 14)

# Values of the MODE column.
STEADY, RAMP, DOUBT, CHANGE = range(4)

# Columns of a region's tally. Each is a sum over its cells; the sign or size decides.
SEEDS, MASS, SOFTNESS, GHOSTLINESS, LASTING, STRANDED, PATTERN, RESTLESS, TALLIES = range(9)
VOTE_UNIT = 16  # for votes that are fractions
MAX_VOTE = 500

# Windows, in cells.
TILE = 4
SHIFT_RADIUS = 12
SHADOW_RADIUS = 3
PEAK_RADIUS = 2
LEVEL_REACH = 3
GHOST_CLEARANCE = 6


class Geometry(NamedTuple):
    """How a frame of height×width pixels is divided. Blocks past its edge are filled with 0."""

    streams: int
    height: int
    width: int
    cell: int

    @property
    def block_grid(self) -> tuple[int, int]:
        return -(-self.height // BLOCK), -(-self.width // BLOCK)

    @property
    def blocks(self) -> int:
        rows, columns = self.block_grid
        return rows * columns

    @property
    def cell_grid(self) -> tuple[int, int]:
        """Rows and columns of the cells that hold part of the picture."""
        return -(-self.height // self.cell), -(-self.width // self.cell)

    @property
    def padded_cell_grid(self) -> tuple[int, int]:
        rows, columns = self.block_grid
        return rows * BLOCK // self.cell, columns * BLOCK // self.cell

    def crop_cells(self, cells: Array) -> Array:
        """A view of the part of a padded cell array that `cell_grid` covers."""
        rows, columns = self.cell_grid
        return cells[..., :rows, :columns]

    def join(self, tiles: Array) -> Array:
        """S×N×h×w, one tile a block -> S×(rows·h)×(columns·w)."""
        rows, columns = self.block_grid
        streams, _, high, wide = tiles.shape
        grid = tiles.reshape(streams, rows, columns, high, wide).swapaxes(2, 3)
        return grid.reshape(streams, rows * high, columns * wide)

    def split(self, grid: Array) -> Array:
        """The inverse of `join`."""
        rows, columns = self.block_grid
        high, wide = grid.shape[1] // rows, grid.shape[2] // columns
        tiles = grid.reshape(-1, rows, high, columns, wide).swapaxes(2, 3)
        return tiles.reshape(-1, rows * columns, high, wide)

    def luma_to_image(self, luma: Array) -> Array:
        """S×N×LUMA -> S×H×W."""
        rows, columns = self.block_grid
        quads = luma.reshape(-1, rows, columns, 2, 2, QUAD_SIDE, QUAD_SIDE)
        image = quads.transpose(0, 1, 5, 3, 2, 6, 4).reshape(-1, rows * BLOCK, columns * BLOCK)
        return image[:, : self.height, : self.width]

    def cells_to_quads(self, cells: Array) -> Array:
        """S×(padded cell grid) -> S×N×QUADS."""
        return enlarge(self.split(cells), self.cell // 2).reshape(self.streams, -1, QUADS)

    def quads_to_cells(self, quads: Array) -> Array:
        """S×N×QUADS -> S×(padded cell grid) of means."""
        tiles = quads.reshape(self.streams, -1, QUAD_SIDE, QUAD_SIDE)
        return self.join(pool(tiles, self.cell // 2))


def planes(samples: Array) -> Array:
    """View ...×(k·QUADS) as ...×k×QUADS."""
    return samples.reshape(*samples.shape[:-1], samples.shape[-1] // QUADS, QUADS)


def quad_means(samples: Array) -> Array:
    """...×SAMPLES -> ...×2×QUADS, the mean of each quad's luma and of its chroma."""
    split = planes(samples)
    luma, chroma = split[..., :4, :].sum(-2) * 0.25, split[..., 4:, :].sum(-2) * 0.5
    return namespace(samples).stack([luma, chroma], -2)


def cell_size(height: int, width: int, min_size: int | None) -> int:
    """The power of two that gives about 120 lines of cells, or less to fit inside `min_size`."""
    cell = 2
    while cell < BLOCK // 2 and min(height, width) >= 170 * cell:
        cell *= 2
    while min_size is not None and cell > 2 and 2 * cell - 1 > min_size:
        cell //= 2
    return cell
