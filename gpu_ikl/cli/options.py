"""The model's settings as command-line flags, shared by the commands that run a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from gpu_ikl.subtractor import BackgroundSubtractor


@dataclass(frozen=True)
class ModelOptions:
    """The flags as given; the model checks their ranges. A test ties the defaults to its own."""

    backend: str | None = None
    preset: str = "default"
    rank: int = 6
    prediction: bool = True
    sensitivity: float = 1.0
    hold: float | None = 60.0  # seconds; None is for ever
    label_shadows: bool = False
    min_size: int | None = None
    learning: bool = True

    def keywords(self, frame_rate: Fraction | float) -> dict[str, Any]:
        """BackgroundSubtractor's arguments for a source with this frame rate."""
        keywords = dict(vars(self))
        hold = keywords.pop("hold")
        keywords["hold_frames"] = None if hold is None else max(1, round(hold * frame_rate))
        return keywords

    def create(self, frame_rate: Fraction | float) -> "BackgroundSubtractor":
        """A new model for a source with this frame rate."""
        from gpu_ikl.subtractor import BackgroundSubtractor

        return BackgroundSubtractor(**self.keywords(frame_rate))


def _parse_hold(text: str | float) -> float | None:
    if text == "forever":
        return None
    if not 0 < float(text) < math.inf:
        raise ValueError("give a positive number of seconds, or 'forever'")
    return float(text)


backend_option = click.option(
    "--backend",
    metavar="cuda|cpu|numpy",
    help="Where the model runs.  [default: $GPU_IKL_BACKEND, else the best that works]",
)

_OPTIONS = [
    click.option(
        "--sensitivity",
        default=ModelOptions.sensitivity,
        show_default=True,
        help="From 0.1 to 10; 2 finds differences half as large.",
    ),
    click.option(
        "--hold",
        type=_parse_hold,
        default=ModelOptions.hold,
        show_default=True,
        metavar="SECONDS|forever",
        help="How long an object that stops stays foreground.",
    ),
    click.option(
        "--min-size",
        type=int,
        metavar="PIXELS",
        help="Narrowest object to keep.  [default: grows with the resolution]",
    ),
    click.option("--label-shadows", is_flag=True, help="Mark cast shadows 127 instead of 0."),
    click.option(
        "--learning/--no-learning",
        default=ModelOptions.learning,
        help="--no-learning freezes the model once it has started.",
    ),
    click.option(
        "--preset",
        default=ModelOptions.preset,
        show_default=True,
        metavar="default|paper",
        help="'paper' is the algorithm as published.",
    ),
    click.option(
        "--rank",
        default=ModelOptions.rank,
        show_default=True,
        help="Basis vectors for each block, from 0 (mean only) to 8.",
    ),
    click.option(
        "--prediction/--no-prediction",
        default=ModelOptions.prediction,
        help="--no-prediction turns off the linear prediction of coefficients.",
    ),
    backend_option,
]


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the model's flags to a command, which receives them as `model: ModelOptions`."""

    @wraps(command)
    def gather(**arguments: Any) -> None:
        flags = {field.name: arguments.pop(field.name) for field in fields(ModelOptions)}
        command(model=ModelOptions(**flags), **arguments)

    decorated: Callable[..., None] = gather
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
