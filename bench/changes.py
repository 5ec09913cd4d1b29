"""Scene changes laid over real footage: `python -m bench.changes FOLDER`.

Each change starts in the middle of each sequence. False foreground is what lies more than three
pixels from the masks of an unchanged run.
"""

from collections.abc import Callable
from itertools import islice
from pathlib import Path

import click
import cv2
import numpy as np

from gpu_ikl import BackgroundSubtractor
from gpu_ikl.evaluation.discovery import find_sequences

BEFORE, RECOVERY, AFTER, RAMP_FRAMES = 130, 15, 90, 30
Change = Callable[[np.ndarray, float], np.ndarray]  # of an image and how far a ramp has come


def knocked(image: np.ndarray, _: float = 1) -> np.ndarray:
    move = np.array([[1.0, 0, 9], [0, 1, 5]])
    return cv2.warpAffine(image, move, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


CHANGES: dict[str, Change] = {
    "lights ×0.4": lambda image, _: image * 0.4,
    "lights ×1.5": lambda image, _: image * 1.5,
    "ramp to ×0.45": lambda image, ramp: image * (1 - 0.55 * ramp),
    "ramp to ×1.6": lambda image, ramp: image * (1 + 0.6 * ramp),
    "to monochrome": lambda image, _: np.dstack([image @ (0.114, 0.587, 0.299)] * 3),
    "white balance": lambda image, _: image * (0.8, 1, 1.2),
    "knock, 9×5 pixels": knocked,
}


def watch(images: list[np.ndarray], change: Change) -> tuple[np.ndarray, int]:
    """The masks from the change on, and how many scene changes were reported since."""
    model = BackgroundSubtractor()
    model.apply_batch(images[:BEFORE])
    earlier = model.scene_changes
    masks = model.apply_batch(
        change(image, min(time / RAMP_FRAMES, 1)).clip(0, 255).astype(np.uint8)
        for time, image in enumerate(images[BEFORE:])
    )
    return masks, model.scene_changes - earlier


def outcome(images: list[np.ndarray], change: Change, unchanged: np.ndarray) -> str:
    masks, reported = watch(images, change)
    expected = map(knocked, unchanged) if change is knocked else unchanged
    allowed = np.array([cv2.dilate(mask, np.ones((7, 7))) for mask in expected])
    false = 100 * (masks > allowed).mean((1, 2))
    return f"{false[RECOVERY]:.1f}, {false[-1]:.1f}{'' if reported else ' (unreported)'}"


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    """Print the percentage of false foreground 15 and 90 frames after each change."""
    click.echo(f"| Sequence | {' | '.join(CHANGES)} |\n{'|---' * (len(CHANGES) + 1)}|")
    for sequence in find_sequences([folder]):
        first = max(sum(1 for _ in sequence.samples()) // 2 - BEFORE, 0)
        images = [s.bgr() for s in islice(sequence.samples(), first, first + BEFORE + AFTER)]
        unchanged, _ = watch(images, lambda image, _: image)
        cells = (outcome(images, change, unchanged) for change in CHANGES.values())
        click.echo(f"| {sequence.name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
