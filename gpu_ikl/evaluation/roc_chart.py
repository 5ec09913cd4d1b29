"""ROC curves as inline SVG."""

import math
from dataclasses import dataclass
from html import escape

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#009e73", "#d55e00", "#cc79a7")
DECADES = 5  # of false positive rate; lower rates are drawn on the left edge

_WIDTH, _HEIGHT = 460, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 440, 34, 294  # edges of the plot


@dataclass(frozen=True)
class Point:
    fpr: float
    recall: float
    label: str
    marked: bool


def roc_chart(curves: dict[str, list[Point]]) -> str:
    parts = _axes()
    for index, (name, points) in enumerate(curves.items()):
        colour = COLOURS[index % len(COLOURS)]
        parts += [f'<g fill="{colour}">', *_curve(points, colour), *_legend(name, index), "</g>"]
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="ROC curves">'
        f"{''.join(parts)}</svg>"
    )


def _x(fpr: float) -> float:
    decades_below_one = -math.log10(max(fpr, 10.0**-DECADES))
    return round(_RIGHT - (_RIGHT - _LEFT) * decades_below_one / DECADES, 1)


def _y(recall: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * recall, 1)


def _axes() -> list[str]:
    parts = []
    for decade in range(DECADES + 1):
        x = _x(10.0**-decade)
        tick = f"{'≤' * (decade == DECADES)}{100 / 10**decade:g}%"
        parts += [
            f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#ddd"/>',
            f'<text x="{x}" y="{_BOTTOM + 18}" text-anchor="middle">{tick}</text>',
        ]
    for percent in range(0, 101, 20):
        y = _y(percent / 100)
        parts += [
            f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#ddd"/>',
            f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{percent}%</text>',
        ]
    return [
        *parts,
        f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 6}" text-anchor="middle">'
        "False positive rate (log scale)</text>",
        f'<text transform="translate(11 {_y(0.5)}) rotate(-90)" text-anchor="middle">Recall</text>',
    ]


def _curve(points: list[Point], colour: str) -> list[str]:
    corners = " ".join(f"{_x(point.fpr)},{_y(point.recall)}" for point in points)
    dots = [
        f'<circle cx="{_x(point.fpr)}" cy="{_y(point.recall)}" r="{6 if point.marked else 3}">'
        f"<title>{escape(point.label)}</title></circle>"
        for point in points
    ]
    return [f'<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="2"/>', *dots]


def _legend(name: str, index: int) -> list[str]:
    x = _LEFT + 96 * index
    return [
        f'<rect x="{x}" y="10" width="18" height="4"/>',
        f'<text x="{x + 24}" y="16" fill="#222">{escape(name)}</text>',
    ]
