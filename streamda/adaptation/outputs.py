"""A stream's outputs: the source's classes and, in the open setting, "unknown"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamda.adaptation.memory.blocks import Batch
from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.inputs import BadRows, as_labels
from streamda.model.predictor import Predictor
from streamda.model.rehearsal import FALSE_UNKNOWN, Bar
from streamda.model.scores import contrasts, top_logits
from streamda.model.source import SourceModel

UNKNOWN = "unknown"
MOST_CLAIMED = 0.25  # of the answers "unknown", that a bar or a network may take back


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


def source_predictor(source: SourceModel, settings: AdapterSettings) -> Predictor:
    """What answers a stream before anything is learned."""
    closed = source.predictor
    if settings.setting != "open":
        return closed
    weights, bias = with_unknown(closed.weights, closed.bias, source.bar.unknown)
    return replace(closed, weights=weights, bias=bias)


def with_unknown(weights: Matrix, bias: Vector, bar: float) -> tuple[Matrix, Vector]:
    """One more output with a constant logit, which wins where no class stands out by as much."""
    return np.pad(contrasts(weights), ((0, 0), (0, 1))), np.append(contrasts(bias), np.float32(bar))


def stream_bar(source: SourceModel, rows: Matrix, logits: Matrix) -> float:
    """The bar of "unknown" for a camera's standardised rows, given their adapted logits.

    Far from the source all classes stand out less, and the bar shrinks with them. A fit lifts
    known and unknown rows alike, so it may claim only half of those that were below that bar.
    Nor can a known row that is far from the source be told from an unknown one, so few of the
    source model's answers are overruled: no more of all rows than its stated rate of errors.
    """

    def shrunk(logits: Matrix) -> float:
        return source.bar.unknown * Bar.of(logits).typical / max(source.bar.typical, 1e-9)

    before = source.logits(rows)
    unknown, at_first = (
        np.mean(top_logits(before) < x) for x in (shrunk(before), source.bar.unknown)
    )
    fewest = at_first - min(MOST_CLAIMED * at_first, FALSE_UNKNOWN)
    same_share, lowest = np.quantile(top_logits(logits), [unknown, fewest]).tolist()
    bar: float = (shrunk(logits) + same_share) / 2
    return max(bar, lowest) if at_first else bar


def of_known_classes(source: SourceModel, model: Predictor, batch: Batch) -> Mask:
    """Which rows are clearly of the source's classes. The others would bend the basis and the fit.

    A fit claims the whole of an unknown class by the few of its rows that just pass the bar, and
    then lets more pass. So the source model decides, against a bar raised halfway to typical.
    """
    if len(model.bias) == len(source.classes):
        return np.ones(len(batch), np.bool_)
    bar = model.bias[-1] * (1 + source.bar.typical / max(source.bar.unknown, 1e-9)) / 2
    clear = top_logits(source.logits(batch.rows)) > bar
    known: Mask = np.where(batch.labels < 0, clear, batch.labels < len(source.classes))
    return known
