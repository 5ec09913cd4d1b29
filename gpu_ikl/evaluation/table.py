"""Scores as a table for the terminal."""

from gpu_ikl.evaluation.metrics import HEADINGS, Metrics, format_metric
from gpu_ikl.evaluation.scoring import Scores


def format_table(scores: Scores) -> str:
    """The sequences, then the categories if there are several, then the mean."""
    groups = [scores.sequences()]
    if len(categories := scores.categories()) > 1:
        groups.append({f"Mean of {name}": metrics for name, metrics in categories.items()})
    groups.append({"Mean": scores.mean()})

    rows = [["Sequence", *HEADINGS.values()]]
    rows += [_row(name, metrics) for group in groups for name, metrics in group.items()]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )


def _row(name: str, metrics: Metrics) -> list[str]:
    shown = name if name.isprintable() else ascii(name)  # a terminal would obey control codes
    return [shown, *map(format_metric, metrics.values())]
