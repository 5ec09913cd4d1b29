"""The settings of events as command-line flags, shared by the commands that report events."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from gpu_ikl.cli.options import with_options

# Flags left out keep EventSettings' defaults, which a test ties to these texts.
_OPTIONS = [
    click.option(
        "--event-min-size",
        type=int,
        metavar="PIXELS",
        help="Objects smaller than this both ways raise no event.  [default: 0]",
    ),
    click.option(
        "--min-duration",
        type=float,
        metavar="SECONDS",
        help="How long an object must be seen to raise an event.  [default: 0.5]",
    ),
    click.option(
        "--merge-gap",
        type=float,
        metavar="SECONDS",
        help="Motion that resumes within this time continues the event.  [default: 1]",
    ),
    click.option(
        "--padding",
        type=float,
        metavar="SECONDS",
        help="Added before and after each event.  [default: 0]",
    ),
    click.option(
        "--zones",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="TOML file of named polygons to include and exclude.",
    ),
]


def event_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the events' flags to a command, which receives them as `events: EventSettings`."""

    @wraps(command)
    def gather(*, event_min_size: int | None, zones: Path | None, **arguments: Any) -> None:
        from gpu_ikl.events import EventSettings, load_zones

        flags = {name: arguments.pop(name) for name in ("min_duration", "merge_gap", "padding")}
        flags |= {"min_size": event_min_size, "zones": zones and load_zones(zones)}
        given = {name: value for name, value in flags.items() if value is not None}
        command(events=EventSettings(**given), **arguments)

    return with_options(gather, _OPTIONS)
