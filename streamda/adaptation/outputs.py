"""A stream's outputs: the source's classes and, in the open setting, "unknown"."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Matrix, Vector
from streamda.model.predictor import Predictor
from streamda.model.reference import reference
from streamda.model.source import SourceModel

UNKNOWN = "unknown"
BAR = 0.55  # a row is unknown if its best logit is under this share of a typical source row's


def stream_classes(source: SourceModel, settings: AdapterSettings) -> list[Any]:
    classes: list[Any] = source.classes.tolist()
    if settings.setting != "open":
        return classes
    if UNKNOWN in classes:
        raise ValueError(
            f'the source has a class named "{UNKNOWN}", which is the open setting\'s word for '
            "rows of no class; rename it and fit again"
        )
    return [*classes, UNKNOWN]


def source_predictor(source: SourceModel, settings: AdapterSettings) -> Predictor:
    """What answers a stream before anything is learned."""
    closed = source.predictor
    if settings.setting != "open":
        return closed
    weights, bias = with_unknown(closed.weights, closed.bias, BAR * reference(source).top)
    return replace(closed, weights=weights, bias=bias)


def with_unknown(weights: Matrix, bias: Vector, bar: float) -> tuple[Matrix, Vector]:
    """One more output with a constant logit, which wins where no class fits well."""
    return np.pad(weights, ((0, 0), (0, 1))), np.append(bias, np.float32(bar))


def matching_bar(source: SourceModel, frozen: Matrix, adapted: Matrix) -> float:
    """Halfway to the bar at which an adapted model finds as many unknown rows as the frozen one.

    With the bar left alone, a fit claims ever more unknown rows for its own classes. Moved all the
    way, it would give up the known rows that the fit has rightly won.
    """
    bar = BAR * reference(source).top
    theirs, ours = np.sort(frozen.max(1)), np.sort(adapted.max(1))
    return bar + float(np.interp(bar, theirs, ours - theirs)) / 2
