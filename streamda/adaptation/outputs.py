"""A stream's outputs: the source's classes, the open setting's "unknown", and their confidence."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.gate import FEWEST_ROWS
from streamda.adaptation.memory.packing import rounded
from streamda.adaptation.methods.method import Candidate
from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Indices, Matrix, Vector
from streamda.inputs import BadRows, as_labels
from streamda.model.affine import Affine
from streamda.model.predictor import Predictor, softmax
from streamda.model.scores import by_class, contrasts, top_logits
from streamda.model.source import SourceModel

UNKNOWN = "unknown"
UNEXPECTED = 0.07  # the share of rows that may be called unknown even if the method expects none
DISPLACED = 0.035  # times classes^(2/3): the share of right answers that it may displace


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
    weights, bias = with_bar(Affine(closed.weights, closed.bias), source.bar.unknown)
    return replace(closed, weights=weights, bias=bias)


def as_predictor(source: SourceModel, model: Affine) -> Predictor:
    """The same map for raw rows."""
    weights = source.predictor.weights
    if model.weights is not source.weights:
        weights = rounded(model.weights / source.scale[:, None])
    return Predictor(0, "aligned", source.centre, weights, model.bias)


def with_bar(classes: Affine, bar: float) -> Affine:
    """Adds an output with a constant logit, which wins where no class stands out by as much."""
    weights = np.pad(contrasts(classes.weights), ((0, 0), (0, 1)))
    return Affine(weights, np.append(contrasts(classes.bias), np.float32(bar)))


def with_outputs(
    source: SourceModel, evidence: Evidence, candidate: Candidate, share: float
) -> Affine:
    """The source model with this share of the candidate, in the form in which it would serve."""
    model = source.affine.blend(candidate.classes, share)
    logits, sharpness = model.logits(evidence.rows), 1.0
    if candidate.confidence is not None:
        # The method's guess is averaged with two other signs, which mislead on other cameras.
        answers = np.arange(len(logits)), logits.argmax(1)
        backing = max(float(each[answers].mean()) for each in evidence.votes)
        accuracy = (2 * candidate.confidence + backing + _confidence(evidence.source_logits)) / 4
        sharpness = _sharpness(logits, accuracy)
    if evidence.is_open:
        model = _with_unknown(
            source, evidence, candidate, model, softmax(sharpness * logits).max(1)
        )
    return model if sharpness == 1 else model.scaled(sharpness)


def _with_unknown(
    source: SourceModel, evidence: Evidence, candidate: Candidate, model: Affine, confidence: Vector
) -> Affine:
    """Adds the output "unknown", with a bar that a camera's own rows decide.

    On a camera that has moved, all classes stand out less, and the source's bar would refuse many
    known rows. So the share of unknown rows is also held to what the method expects, and to a
    budget of answers that are probably right. With few classes, a low logit says less. A camera
    that has not moved keeps the share that the source's bar gives.
    """
    rows, logits = evidence.rows, candidate.classes.logits(evidence.rows)
    unknown = candidate.unknown or Affine(
        0 * model.weights[:, :1], np.r_[source.bar.moved_to(logits)]
    )
    expected = np.mean(top_logits(logits) < unknown.logits(rows)[:, 0])
    at_source_bar = np.mean(top_logits(evidence.source_logits) < source.bar.unknown)
    direction, tops = unknown.weights[:, 0] / 2, top_logits(model.logits(rows))
    leads = tops - rows @ direction
    displaced = confidence[np.argsort(leads)].cumsum() / len(rows)
    affordable = np.mean(displaced <= DISPLACED * logits.shape[1] ** (2 / 3))
    rate = min(at_source_bar, 1.5 * expected + UNEXPECTED, affordable)
    if not _has_moved(source, evidence):
        rate = at_source_bar
    # A bar that rests on few rows is lowered, since later rows will reach below them.
    caution = 0.3 * np.median(tops) / (1 + rate * len(rows) / 4)
    model = with_bar(model, np.quantile(leads, rate) - caution)
    model.weights[:, -1] = direction
    return model


def _has_moved(source: SourceModel, evidence: Evidence) -> bool:
    """Whether the rows that pass the source's bar lie away from their classes, beyond chance."""
    known = top_logits(evidence.source_logits) >= source.bar.unknown
    members = np.arange(len(source.classes))[:, None] == evidence.source_logits[known].argmax(1)
    counts = members.sum(1, keepdims=True, dtype=np.float32)
    misses = members @ evidence.rows[known] - counts * source.class_means
    # Each class's squared miss is about the variance within a class, if it is only chance.
    within = source.reference.variance.sum() - source.class_means.var(0).sum()
    excess = np.sum(misses**2 / counts.clip(1)) / within - np.count_nonzero(counts)
    return bool(known.sum() < max(FEWEST_ROWS, len(known) / 5) or excess > 0.05 * known.sum())


def _confidence(logits: Matrix) -> float:
    return float(softmax(by_class(logits)).max(1).mean())


def _sharpness(logits: Matrix, accuracy: float) -> float:
    """The factor for these logits at which their mean confidence equals the accuracy."""

    def excess(log_factor: float) -> float:
        return _confidence(2**log_factor * logits) - accuracy

    low, high = -6, 6
    if excess(low) >= 0 or excess(high) <= 0:
        return 2.0 ** (low if excess(low) >= 0 else high)
    return float(2 ** brentq(excess, low, high, xtol=0.02))
