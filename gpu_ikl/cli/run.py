"""`gpu-ikl run`"""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpu_ikl.cli.options import ModelOptions, model_options

if TYPE_CHECKING:
    from gpu_ikl.outputs.summary import Summary


class IncompleteSource(click.ClickException):
    """Results were written, for only a part of the source."""

    exit_code = 3


def _parse_rate(text: str) -> Fraction:
    try:
        if Fraction(1, 3600) <= (rate := Fraction(text)) <= 1000:
            return rate.limit_denominator(1_000_000)
    except (ValueError, ZeroDivisionError):
        pass
    raise ValueError("give a number or a fraction from 1/3600 to 1000")


@click.command()
@click.argument("source", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Folder for masks.mkv and summary.json.",
)
@click.option("--overlay", is_flag=True, help="Also write overlay.mp4, with objects outlined.")
@click.option("--overwrite", is_flag=True, help="Replace the results that DIR already holds.")
@click.option(
    "--frame-rate",
    type=_parse_rate,
    metavar="RATE",
    help="Frames a second, for images and streams with no timestamps.  [default: as stated, or 25]",
)
@model_options
def run(
    source: Path,
    output: Path,
    overlay: bool,
    overwrite: bool,
    frame_rate: Fraction | None,
    model: ModelOptions,
) -> None:
    """Turn a video file or a folder of images into foreground masks."""
    run_and_report(source, output, model, overlay, overwrite, frame_rate)


def run_and_report(
    path: Path,
    folder: Path,
    model: ModelOptions,
    overlay: bool,
    overwrite: bool,
    frame_rate: Fraction | None = None,
) -> None:
    from tqdm import tqdm

    from gpu_ikl.pipeline import process
    from gpu_ikl.video import open_source

    with (
        open_source(path, frame_rate) as source,
        tqdm(total=source.expected_frames, unit=" frames", leave=False, disable=None) as progress,
    ):
        summary = process(
            source,
            lambda: model.create(source.frame_rate),
            folder,
            overlay=overlay,
            overwrite=overwrite,
            on_frame=progress.update,
        )

    for warning in _warnings(summary):
        click.echo(f"Warning: {warning}", err=True)
    written = f"{', '.join(summary.files)} and summary.json in {click.format_filename(folder)}"
    if not summary.complete:
        raise IncompleteSource(
            f"{path} ends early, so the results are incomplete; "
            f"its first {summary.frames} frames gave {written}"
        )
    click.echo(
        f"{summary.frames} frames, {summary.frames_with_foreground} with foreground, "
        f"at {summary.frames_per_second:.0f} frames/s on {summary.backend}\nWrote {written}"
    )


def _warnings(summary: "Summary") -> Iterator[str]:
    found = summary.irregularities
    if summary.short_warmup:
        yield f"{summary.frames} frames are too short for a full warm-up; motion may be missed"
    if found.damaged_frames:
        yield f"damaged frames, skipped or patched up: {found.damaged_frames}"
    if found.repaired_timestamps:
        yield f"timestamps that repeated or went back, replaced: {found.repaired_timestamps}"
    if found.size_changes:
        first = found.size_changes[0]
        yield (
            f"changes of resolution: {len(found.size_changes)}, the first to "
            f"{first.width}×{first.height} at frame {first.frame}; "
            f"all masks are {summary.source.width}×{summary.source.height}"
        )
    if found.ignored_images:
        yield (
            f"images outside the numbered series, ignored: {len(found.ignored_images)}, "
            f"such as {found.ignored_images[0]!r}"
        )
