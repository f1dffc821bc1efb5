"""A stream's outputs: the source's classes and, in the open setting, "unknown"."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamda.adaptation.blocks import Batch
from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.inputs import BadRows, as_labels
from streamda.model.predictor import Predictor
from streamda.model.reference import reference
from streamda.model.source import SourceModel

UNKNOWN = "unknown"


@dataclass(frozen=True)
class UnknownParameters:
    bar: float = 0.55  # a row is unknown if its best logit is under this share of a typical one
    clearly: float = 1.25  # by this factor a row must clear the bar to be learned from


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


def label_numbers(labels: Any, numbers: Mapping[Any, int], rows: int) -> Indices:
    """The number of each row's label among the outputs, or −1 for a row without one."""
    if labels is None:
        return np.full(rows, -1)
    values = as_labels(labels, rows)
    for label in values:
        if label is not None and label not in numbers:
            some = ", ".join(map(repr, list(numbers)[:8])) + ", ..." * (len(numbers) > 8)
            raise BadRows("bad_labels", f"labels: the model has no class {label!r}; it has {some}")
    return np.array([numbers.get(label, -1) for label in values], dtype=np.int64)


def source_predictor(
    source: SourceModel,
    settings: AdapterSettings,
    parameters: UnknownParameters = UnknownParameters(),
) -> Predictor:
    """What answers a stream before anything is learned."""
    closed = source.predictor
    if settings.setting != "open":
        return closed
    weights, bias = with_unknown(
        closed.weights, closed.bias, parameters.bar * reference(source).top
    )
    return replace(closed, weights=weights, bias=bias)


def with_unknown(weights: Matrix, bias: Vector, bar: float) -> tuple[Matrix, Vector]:
    """One more output with a constant logit, which wins where no class fits well."""
    return np.pad(weights, ((0, 0), (0, 1))), np.append(bias, np.float32(bar))


def matching_bar(
    source: SourceModel, unadapted: Matrix, adapted: Matrix, parameters: UnknownParameters
) -> float:
    """Halfway to the bar at which an adapted model finds as many unknown rows as the source.

    With the bar left alone, a fit claims ever more unknown rows for its own classes. Moved all the
    way, it would give up the known rows that the fit has rightly won.
    """
    bar = parameters.bar * reference(source).top
    theirs, ours = np.sort(unadapted.max(1)), np.sort(adapted.max(1))
    return bar + float(np.interp(bar, theirs, ours - theirs)) / 2


def of_known_classes(
    source: SourceModel, model: Predictor, batch: Batch, parameters: UnknownParameters
) -> Mask:
    """Which rows are of the source's classes. The others would bend the basis and the fit."""
    if len(model.bias) == len(source.classes):
        return np.ones(len(batch), np.bool_)
    logits = model.logits(source.restore_units(batch.rows))
    logits[:, -1] *= parameters.clearly
    known: Mask = np.where(batch.labels < 0, logits.argmax(1), batch.labels) < len(source.classes)
    return known
