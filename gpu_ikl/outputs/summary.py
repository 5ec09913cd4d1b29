"""summary.json. Fields may be added; one that changes or goes needs a new FORMAT_VERSION."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gpu_ikl.video import Irregularities

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SourceFacts:
    path: str
    width: int
    height: int
    frame_rate: float
    first_frame_s: float
    last_frame_s: float


@dataclass(frozen=True)
class SceneChange:
    frame: int
    time_s: float


@dataclass(frozen=True)
class Summary:
    complete: bool
    frames: int
    frames_with_foreground: int
    events: int
    short_warmup: bool
    scene_changes: list[SceneChange]
    source: SourceFacts
    irregularities: Irregularities
    backend: str
    settings: dict[str, Any]
    event_settings: dict[str, Any]
    elapsed_s: float
    frames_per_second: float
    files: list[str]

    def write(self, path: Path) -> None:
        header = {
            "format": "gpu-ikl-summary",
            "format_version": FORMAT_VERSION,
            "gpu_ikl_version": version("gpu-ikl"),
        }
        text = json.dumps(header | asdict(self), indent=2, allow_nan=False)
        path.write_text(text + "\n", encoding="ascii")
