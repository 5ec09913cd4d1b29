"""JSON files that name their format and its version."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import Any

from gpu_ikl.errors import InputError


def write_document(path: Path, kind: str, kind_version: int, fields: dict[str, Any]) -> None:
    """Replace `path` in one step."""
    header = {"format": kind, "format_version": kind_version, "gpu_ikl_version": version("gpu-ikl")}
    partial = path.with_name(f".{token_hex(8)}.partial")
    try:
        with partial.open("x", encoding="ascii") as file:
            print(json.dumps(header | fields, indent=2, allow_nan=False), file=file, flush=True)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_document(path: Path, kind: str, kind_version: int) -> dict[str, Any] | None:
    """The fields, or None if there is no such file."""
    try:
        fields = json.loads(path.read_bytes())
        is_known = (fields["format"], fields["format_version"]) == (kind, kind_version)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        is_known = False
    if not is_known:
        raise InputError(f"{path} is not a {kind} file of version {kind_version}")
    return fields
