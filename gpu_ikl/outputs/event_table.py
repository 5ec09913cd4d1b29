"""events.csv. Columns may be added at the end, but none changes or goes."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from gpu_ikl.events import Event
from gpu_ikl.events.zones import NAME_SEPARATOR

COLUMNS = (
    *("number", "start_s", "end_s", "start_frame", "end_frame"),
    *("x", "y", "width", "height", "peak_area", "peak_frame", "zones"),
)
# What begins with a letter, and yet becomes a truth value or a date in a spreadsheet.
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|(nov|dec)(ember)?"
)
_VALUE = re.compile(rf"true|false|({_MONTH})\W*\d.*", re.IGNORECASE)


def write_event_table(path: Path, events: Iterable[Event]) -> None:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(COLUMNS)
    for event in events:
        times = f"{event.start_s:.6f}", f"{event.end_s:.6f}", event.start_frame, event.end_frame
        # Each name is guarded, as some spreadsheets also split cells at the separator.
        zones = NAME_SEPARATOR.join(map(_as_text, event.zones))
        writer.writerow(
            [event.number, *times, *event.box, event.peak_area, event.peak_frame, zones]
        )
    text = table.getvalue()
    # Excel needs the byte-order mark to read UTF-8; other readers are happier without it.
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _as_text(name: str) -> str:
    """Put an apostrophe before what a spreadsheet could take for a formula, number or date."""
    return name if name[0].isalpha() and not _VALUE.fullmatch(name.strip()) else f"'{name}"
