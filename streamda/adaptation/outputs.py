"""A stream's outputs: the source's classes, the open setting's "unknown", and their confidence.

The logits are scaled so that their mean confidence equals an estimate of the stream's accuracy.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import brentq

from streamda.adaptation.calibration import Figures
from streamda.adaptation.evidence import Evidence
from streamda.adaptation.memory.packing import rounded
from streamda.adaptation.methods.method import Candidate
from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.unknown import with_bar, with_unknown
from streamda.arrays import Indices, Matrix
from streamda.inputs import BadRows, Label, as_labels
from streamda.model.affine import Affine
from streamda.model.predictor import Predictor, softmax
from streamda.model.scores import by_class
from streamda.model.source import SourceModel
from streamda.records.classes import UNKNOWN, ClassList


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


def labels_by_row(labels: Any, classes: ClassList, rows: int) -> dict[int, Label]:
    """Return the class of each row that has a label, by the row's number."""
    values = [] if labels is None else as_labels(labels, rows)
    for label in values:
        if label is not None and label not in classes.meant:
            some = ", ".join(map(repr, classes.names[:8])) + ", ..." * (len(classes.names) > 8)
            raise BadRows("bad_labels", f"labels: the model has no class {label!r}; it has {some}")
    return {row: classes.meant[label] for row, label in enumerate(values) if label is not None}


def source_predictor(source: SourceModel, settings: AdapterSettings) -> Predictor:
    """Return the predictor of a stream that has learned nothing. All streams share it."""
    return _open_predictor(source) if settings.setting == "open" else source.predictor


@lru_cache(maxsize=8)
def _open_predictor(source: SourceModel) -> Predictor:
    closed = source.predictor
    weights, bias = with_bar(Affine(closed.weights, closed.bias), source.bar.unknown)
    return replace(closed, weights=weights, bias=bias)


def as_predictor(source: SourceModel, model: Affine) -> Predictor:
    """Turn an affine classifier of standardised rows into a predictor for raw rows."""
    weights = source.predictor.weights
    if model.weights is not source.weights:
        weights = rounded(model.weights / source.scale[:, None])
    return Predictor(0, "aligned", source.centre, weights, model.bias)


def with_outputs(
    source: SourceModel,
    settings: AdapterSettings,
    evidence: Evidence,
    candidate: Candidate,
    share: float,
) -> Affine:
    """Blend a share of the candidate into the source model, add "unknown", and calibrate it."""
    model = classes = source.affine.blend(candidate.classes, share)
    if evidence.is_open:
        model = with_unknown(source, evidence, candidate, classes)
    if candidate.confidence is None:
        return model
    served, proposed = (each.answers(evidence.rows) for each in (classes, candidate.classes))
    figures = accuracy_figures(evidence, served, proposed, candidate.confidence)
    accuracy = sum(settings.calibration.accuracy[name] * figures[name] for name in figures)
    return model.scaled(sharpness(model.logits(evidence.rows), accuracy))


def accuracy_figures(
    evidence: Evidence, served: Indices, proposed: Indices, confidence: float
) -> Figures:
    """Return the features from which the accuracy of the `served` answers is estimated.

    `proposed` are the method's answers, of which the guard may have let only some through, and
    `confidence` is the method's estimate of their accuracy.
    """
    return {
        "confidence": confidence,
        "source_confidence": mean_confidence(evidence.source_logits),
        "votes": max(evidence.support(served)),
        "held_back": float(np.mean(served != proposed)),
    }


def mean_confidence(logits: Matrix) -> float:
    return float(softmax(by_class(logits)).max(1).mean())


def sharpness(logits: Matrix, accuracy: float) -> float:
    """Return the inverse temperature at which the logits' mean confidence equals the accuracy."""
    # The estimate is too rough to call a model certain, or no better than chance.
    chance: float = 1 / logits.shape[1]
    accuracy = chance + (1 - chance) * float(np.clip((accuracy - chance) / (1 - chance), 0.1, 0.99))

    def excess(log_factor: float) -> float:
        return mean_confidence(2**log_factor * logits) - accuracy

    low, high = -6.0, 6.0
    if excess(low) >= 0 or excess(high) <= 0:
        return float(np.exp2(low if excess(low) >= 0 else high))
    return float(2 ** brentq(excess, low, high, xtol=0.02))
