"""The detector's constants. They reach every back end as data, so each is written once."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Brightness is in grey levels (0 to 255), time in frames, and energy is the squared score."""

    learning: float = 1

    # Subspace.
    forgetting: float = 0.975  # per update
    min_spread: float = 32  # one level a pixel; a weaker component only costs time
    min_spread_ratio: float = 0.01  # ... or lost in the rounding of the strongest
    min_visible: float = 0.25  # share of a batch that must be background for an update
    pivot_tolerance: float = 1e-5  # these two steer the twins' small SVD
    jacobi_tolerance: float = 1e-10
    restart_count: float = 16  # weight of the past after a scene change

    # Prediction.
    prediction: float = 1
    predictor_rate: float = 0.01
    ridge: float = 0.002
    damping: float = 0.995  # largest pole, so that a hidden block's forecast dies away
    spread_limit: float = 3  # bound on a coefficient, in its standard deviations
    correction_limit: float = 3  # bound on its correction, in prediction errors
    intrusion_weight: float = 0.05  # how much an unexplained residual discredits the projection
    least_share: float = 0.5  # a partial projection is scaled up by no more than its inverse
    clear_residual: float = 1.1  # a guarded block this close to its usual residual is clear
    uncorrected_weight: float = 2  # forecast error that an object hides is added to the variance
    max_widening: float = 2  # ... up to this factor

    # Score.
    white: float = 255
    floor_scale: float = 1
    noise_floor: float = 1  # × sensor noise
    brightness_floor: float = 0.04  # × the picture's mean
    min_floor: float = 2
    max_floor: float = 8
    relative_floor: float = 0.06  # × the quad's mean
    chroma_floor: float = 0.7  # × the luma floor
    chroma_relative: float = 0.35  # × the relative floor
    variance_weight: float = 1
    chroma_weight: float = 1
    variance_rate: float = 0.08  # per update
    variance_clip: float = 3
    luma_slack: float = 16  # lets a variance near 0 grow despite the clip
    chroma_slack: float = 4
    max_energy: float = 12

    # Each cell's background level.
    level_rate: float = 0.008
    young_rate: float = 1  # a young model's rate is this, over its age plus `young_frames`
    young_frames: float = 20
    expired_rate: float = 0.08  # where an alarm has been given up, but its cause goes on
    level_quantile: float = 0.6
    level_weight: float = 3.2
    still_change: float = 3
    still_frames: float = 16
    still_boost: float = 3  # a still cell is no tree, so its level falls this much faster

    # Objects.
    low: float = 2.5
    high: float = 3.5
    persistence: float = 1.5  # head start of last frame's interior
    persistence_level: float = 5  # × the cell's level is taken off that, so trees get none
    speck_weight: float = 0  # of a single cell's excess, against the 3×3 mean
    min_mass: float = 120
    mass_slack: float = 0.15
    softness: float = 0.35  # a residual that keeps this share past an outline is light
    outline_share: float = 0.4  # of the nearby peak, for a pixel of an outline cell
    outline_score: float = 2

    # Ghosts and stopped objects.
    ghost_ratio: float = 0.85
    ghost_veto: float = 2.5  # weight of a new edge in the frame, against an edge that went
    ghost_area: float = 1  # cost of each changed cell, which a ghost's outline must outweigh
    ghost_age: float = 16
    young_votes: float = 4  # a young cell outvotes this many lasting ones
    moving_votes: float = 2  # and a moving cell this many stranded ones
    pattern_edge: float = 4  # a weaker step between cells says nothing about the pattern
    pattern_likeness: float = 0.25  # 1 for the same pattern, 0 for an unrelated one
    pattern_veto: float = 0.25  # weight of a changed pattern against a soft outline
    restless_age: float = 90  # a cell this old that still changes ...
    restless_energy: float = 11  # ... and half fits is like a leaf in a rising wind
    restless_votes: float = 3  # of such a cell, against 1 of any other
    restless_majority: float = 100
    hold: float = 1800

    # Shadows.
    shadow_label: float = 0
    shadow_darkest: float = 0.3
    shadow_lightest: float = 0.95
    shadow_hue: float = 2  # energy of the colour that dimming leaves unexplained
    shadow_tolerance: float = 0.5
    shadow_edge: float = 5
    shadow_colour: float = 8
    shadow_votes: float = 3

    # Lighting and scene changes.
    dark: float = 48  # added to a block's brightness, to judge its error by
    gain_scale: float = 0.03  # blocks further off than this count less
    gain_limit: float = 0.1  # per frame
    gain_prior: float = 0.02
    lift_ridge: float = 0.01  # where blocks are equally bright, a change is taken as gain
    min_lift: float = 0.5
    trend_memory: float = 0.8
    drift_memory: float = 0.97
    ramp_trend: float = 0.035
    ramp_end: float = 0.015  # following a ramp hides part of it, so it ends later than it starts
    ramp_drift: float = 0.12
    ramp_floor: float = 2  # × the floor: parts of a view clip, and lag behind the rest
    follow_rate: float = 0.12
    flat_weight: float = 0.15  # of a tile with no texture
    flat_witness: float = 0.002  # flat tiles decide only where hardly any has texture
    disturbance: float = 2.5  # a cell's excess that speaks of a changed view
    broken_cells: float = 0.05
    relit_change: float = 0.1
    relit_tint: float = 0.8  # × the luma floor: a change of white balance, or to or from infrared
    tint_excess: float = 0.1  # ... that is unusual there: some lights change colour all the time
    relit_correlation: float = 0.85
    relit_share: float = 0.3
    relit_prior: float = 0.1  # a view with little texture needs more of it relit
    tinted_share: float = 0.35  # water and flat walls have no pattern to recognise
    broken_share: float = 0.45
    lost_share: float = 0.92
    scattered_share: float = 0.75  # broken tiles ...
    scattered_fill: float = 0.7  # ... with this few disturbed cells are no solid object
    shift_gain: float = 0.7  # error left by the best shift of a knocked camera
    lost_patience: float = 2
    shift_patience: float = 5  # a jolted camera may swing back
    covered_share: float = 0.5
    long_patience: float = 45
    settling: float = 60  # after a change, which a second one then continues
    stranded_before: float = 24
    stranded_after: float = 30
    stale_age: float = 50  # what stood longer than this before a change is taken to stay
    stale_frames: float = 3
    unsure_frames: float = 24  # at rest, after which a cell crossed in warm-up takes the frame
    unsure_period: float = 600
    overflow: float = 1000  # mean brightness at which deep input is scaled down


# The published method: a fixed threshold of 30 levels on the plain prediction error of luma.
PAPER = Tuning(
    correction_limit=0,
    intrusion_weight=0,
    min_floor=30,
    max_floor=30,
    relative_floor=0,
    variance_weight=0,
    chroma_weight=0,
)
