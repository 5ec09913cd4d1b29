"""Flags for how files are read and what is written for them, shared by `run` and `batch`."""

from collections.abc import Callable
from fractions import Fraction

import click

from gpu_ikl.cli.options import with_options


def _parse_rate(text: str) -> Fraction:
    try:
        if Fraction(1, 3600) <= (rate := Fraction(text)) <= 1000:
            return rate.limit_denominator(1_000_000)
    except (ValueError, ZeroDivisionError):
        pass
    raise ValueError("give a number or a fraction from 1/3600 to 1000")


_OPTIONS = [
    click.option("--masks/--no-masks", default=True, help="--no-masks leaves out masks.mkv."),
    click.option("--overlay", is_flag=True, help="Also write overlay.mp4, with objects outlined."),
    click.option("--boxes", is_flag=True, help="Also write boxes.jsonl, each frame's objects."),
    click.option("--clips", is_flag=True, help="Also write a clip and a thumbnail of each event."),
    click.option(
        "--frame-rate",
        type=_parse_rate,
        metavar="RATE",
        help="Frames a second, for images and streams with no timestamps.  "
        "[default: as stated, or 25]",
    ),
    click.option("--nvdec", is_flag=True, help="Decode on the NVIDIA GPU. Untested on one."),
]


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives `frame_rate`, `nvdec` and the fields of `Outputs`."""
    return with_options(command, _OPTIONS)
