"""The paper's experiment: four methods, each swept over its threshold."""

from collections.abc import Callable
from dataclasses import dataclass

from gpu_ikl.evaluation import methods
from gpu_ikl.evaluation.methods import Keywords, Method
from gpu_ikl.evaluation.scoring import Example, Scores, score_sequence
from gpu_ikl.evaluation.sequences import Sequence

SWEEP = (0.25, 0.45, 0.7, 1.0, 1.5, 2.3, 4.0)  # sensitivities


@dataclass(frozen=True)
class Curve:
    sweep: dict[float, Scores]  # by rising sensitivity
    sensitivity: float  # the one that the tables and example masks use

    @property
    def scores(self) -> Scores:
        return self.sweep[self.sensitivity]


@dataclass(frozen=True)
class Comparison:
    curves: dict[str, Curve]  # by method; ours are named after their presets
    examples: dict[Sequence, Example[str]]


def compare(sequences: list[Sequence], keywords: Keywords, sensitivity: float) -> Comparison:
    """Both presets with these settings, against MOG2 and KNN with their defaults."""

    def preset(name: str) -> Callable[[float], Method]:
        return lambda level: methods.subspace(keywords, preset=name, sensitivity=level)

    contenders: dict[str, tuple[Callable[[float], Method], float]] = {
        "default": (preset("default"), sensitivity),
        "paper": (preset("paper"), sensitivity),
        "MOG2": (methods.mog2, 1.0),
        "KNN": (methods.knn, 1.0),
    }
    curves = {
        name: Curve({level: Scores() for level in sorted({*SWEEP, chosen})}, chosen)
        for name, (_, chosen) in contenders.items()
    }
    runs = {
        (name, level): at(level)
        for name, (at, _) in contenders.items()
        for level in curves[name].sweep
    }
    examples = {}
    for sequence in sequences:
        counts, example = score_sequence(sequence, runs)
        for name, level in runs:
            curves[name].sweep[level].counts[sequence] = counts[name, level]
        masks = {name: example.masks[name, curve.sensitivity] for name, curve in curves.items()}
        examples[sequence] = Example(example.sample, masks)
    return Comparison(curves, examples)
