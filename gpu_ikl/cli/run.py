"""`gpu-ikl run`"""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpu_ikl.cli.event_options import event_options
from gpu_ikl.cli.options import ModelOptions, model_options

if TYPE_CHECKING:
    from gpu_ikl.events import EventSettings
    from gpu_ikl.outputs.summary import Summary
    from gpu_ikl.pipeline import Outputs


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
    help="Folder for masks.mkv, events.csv and summary.json.",
)
@click.option("--masks/--no-masks", default=True, help="--no-masks leaves out masks.mkv.")
@click.option("--overlay", is_flag=True, help="Also write overlay.mp4, with objects outlined.")
@click.option("--boxes", is_flag=True, help="Also write boxes.jsonl, with each frame's objects.")
@click.option("--clips", is_flag=True, help="Also write a clip and a thumbnail of each event.")
@click.option("--overwrite", is_flag=True, help="Replace the results that DIR already holds.")
@click.option(
    "--frame-rate",
    type=_parse_rate,
    metavar="RATE",
    help="Frames a second, for images and streams with no timestamps.  [default: as stated, or 25]",
)
@event_options
@model_options
def run(
    source: Path,
    output: Path,
    overwrite: bool,
    frame_rate: Fraction | None,
    events: "EventSettings",
    model: ModelOptions,
    **outputs: bool,
) -> None:
    """Turn a video file or a folder of images into foreground masks and motion events."""
    from gpu_ikl.pipeline import Outputs

    run_and_report(source, output, model, events, Outputs(**outputs), overwrite, frame_rate)


def run_and_report(
    path: Path,
    folder: Path,
    model: ModelOptions,
    events: "EventSettings",
    outputs: "Outputs",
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
            events=events,
            outputs=outputs,
            overwrite=overwrite,
            on_frame=progress.update,
        )

    for warning in _warnings(summary):
        click.echo(f"Warning: {warning}", err=True)
    names = [name for name in summary.files if not name.startswith("event-")]
    if outputs.clips and summary.events:
        names += ["event-*.mp4", "event-*.jpg"]
    written = f"{', '.join(names)} and summary.json in {click.format_filename(folder)}"
    if not summary.complete:
        raise IncompleteSource(
            f"{path} ends early, so the results are incomplete; "
            f"its first {summary.frames} frames gave {written}"
        )
    click.echo(
        f"{summary.frames} frames, {summary.frames_with_foreground} with foreground, "
        f"at {summary.frames_per_second:.0f} frames/s on {summary.backend}\n"
        f"{summary.events} motion event{'s' * (summary.events != 1)}\nWrote {written}"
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
