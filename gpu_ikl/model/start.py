"""The batch start: a first model from the warm-up frames, which may show objects."""

from collections.abc import Iterator, Sequence

from gpu_ikl.model import layout as at
from gpu_ikl.model import predictor, subspace
from gpu_ikl.model.arrays import Array, namespace
from gpu_ikl.model.ingest import Frame, luma_of, to_fixed
from gpu_ikl.model.layout import LUMA
from gpu_ikl.model.learning import quad_energies
from gpu_ikl.model.scene import noise_floor
from gpu_ikl.model.state import State
from gpu_ikl.model.tuning import Tuning

WARMUP_FRAMES = 32
OUTLIER_DEVIATIONS = 4  # median absolute deviations ...
OUTLIER_LEVELS = 8  # ... plus this many grey levels
RECURRING = 8  # entries and exits: what comes and goes this often is flicker, not an object
OUT_OF_SAMPLE = 1.5  # new frames fit the basis less well than the ones it was made from
FIRST_LEVEL = 1.0
LONG_AGO = 1e6


def estimate_scale(frames: Sequence[Frame], stream: int) -> tuple[float, float]:
    """The stretch and offset that bring one stream's nominal levels to about 0..255.

    Deep samples often use part of their range: 12 bits of 16, or a thermal camera's narrow band.
    """
    pixels, coding = frames[0].pixels, frames[0].coding
    if pixels.dtype == "uint8":
        return 1, 0
    xp = namespace(pixels)
    step = max(1, min(pixels.shape[1:3]) // 100)
    luma = xp.stack([luma_of(frame.pixels[stream, ::step, ::step], coding) for frame in frames])
    luma = (luma.astype("float64") - coding.black) * coding.luma_gain
    luma = luma[:, xp.isfinite(luma).all(0)]
    if luma.size == 0:
        return 1, 0
    low, high = (float(xp.percentile(luma, share)) for share in (0.5, 99.5))
    span = max(high - low, 32 * float(xp.median(abs(luma[1:] - luma[:-1]))))
    if span > 0 and (low > 2 * span or low < -0.1 * span):
        stretch = 160 / span
        return stretch, (low + high) / 2 - 128 / stretch
    for stretch in (1, 1 / 255):  # the second suits floats that count from 0 to 255
        if high <= 0 or 24 <= high * stretch <= 256:
            return stretch, 0
    return 200 / high, 0


def start(state: State, samples: Array, tuning: Tuning, robust: bool, replay: bool) -> None:
    """Fill a zeroed state from M ingested frames, S×N×M×SAMPLES int16 with M ≥ 2.

    robust: leave out passing objects. replay: the next frame is the first of these again.
    """
    xp = namespace(samples)
    # Pieces keep the temporaries in a CPU's cache and within a GPU's memory.
    piece = 48 if xp.__name__ == "numpy" else 4096
    for stream in range(samples.shape[0]):
        for first in range(0, samples.shape[1], piece):
            blocks = (stream, slice(first, first + piece))
            _start_blocks(state, blocks, samples[blocks], tuning, robust, replay)
    state.gains[...] = 1
    state.level[...] = FIRST_LEVEL
    state.hidden[...] = 255
    variance = state.variance[:, :, 0, :: at.QUAD_SIDE + 1].reshape(len(samples), -1)
    scene = state.scene
    scene[:, at.NOISE] = xp.sqrt(xp.median(variance, axis=1) / OUT_OF_SAMPLE)
    scene[:, at.FLOOR] = noise_floor(scene, state.mean[..., :LUMA].mean((1, 2)), tuning)
    scene[:, at.GAIN] = 1
    scene[:, at.CALM] = LONG_AGO


def _start_blocks(
    state: State,
    blocks: tuple[int, slice],
    samples: Array,
    tuning: Tuning,
    robust: bool,
    replay: bool,
) -> None:
    frames = _without_outliers(samples, robust).astype("float32")
    frames *= 1 / at.LEVEL_UNIT
    mean = frames.mean(1)
    frames -= mean[:, None]
    pca = subspace.batch_pca(frames[..., :LUMA], state.basis.shape[2])
    basis, spread = subspace.significant(pca, tuning.min_spread, tuning.min_spread_ratio)
    series = frames[..., :LUMA] @ basis.swapaxes(-1, -2)
    frames[..., :LUMA] -= series @ basis
    state.mean[blocks] = mean
    state.variance[blocks] = quad_energies(frames).mean(1) * OUT_OF_SAMPLE
    state.basis[blocks] = to_fixed(basis, at.BASIS_UNIT)
    state.spread[blocks] = spread
    state.count[blocks] = pca.count
    products = predictor.products(series[:, 1:-1], series[:, :-2], series[:, 2:])
    state.moments[blocks] = products.sum(1) / max(1, products.shape[1])
    history = series[:, :-3:-1]
    if replay:  # a stationary series is predicted backwards with the same weights
        history = series[:, :2].copy()
        for _ in range(2):
            earlier, _ = predictor.predict(history, state.moments[blocks], spread, tuning)
            history = namespace(series).stack([earlier, history[:, 0]], 1)
        history = history[:, ::-1]
    state.history[blocks] = history


def _without_outliers(samples: Array, robust: bool) -> Array:
    """B×M×SAMPLES with the median in place of what is missing and, if `robust`, of objects."""
    xp = namespace(samples)
    frames = xp.ascontiguousarray(samples.swapaxes(0, 1))
    missing = frames == at.MISSING
    if missing.any():
        present = xp.maximum((~missing).sum(0), 1)
        frames = xp.where(missing, ((frames * ~missing).sum(0) // present).astype("int16"), frames)
    if robust:
        median = _median(frames)
        deviation = abs((frames >> 1) - (median >> 1))  # halved, to stay within int16
        typical = xp.minimum(_median(deviation), at.MAX_STORED // (2 * OUTLIER_DEVIATIONS))
        outlier = deviation > OUTLIER_DEVIATIONS * typical + OUTLIER_LEVELS * at.LEVEL_UNIT // 2
        outlier &= (outlier[1:] != outlier[:-1]).sum(0, dtype="uint8") < RECURRING
        xp.copyto(frames, median, where=outlier)
    return frames.swapaxes(0, 1)


def _median(frames: Array) -> Array:
    """The median along the first axis, by a sorting network: far faster than a sort per pixel."""
    xp = namespace(frames)
    rows = list(frames)
    for low, high in _merge_exchange(len(rows)):
        rows[low], rows[high] = xp.minimum(rows[low], rows[high]), xp.maximum(rows[low], rows[high])
    return rows[len(rows) // 2]


def _merge_exchange(size: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares."""
    run = 1
    while run < size:
        gap = run
        while gap:
            for first in range(gap % run, size - gap, 2 * gap):
                for low in range(first, min(first + gap, size - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap
            gap //= 2
        run *= 2
