"""Labels that arrive with rows: their class numbers, and the accuracy that they reveal."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.inputs import BadRows, as_labels
from streamda.model.part import Part
from streamda.model.predictor import softmax
from streamda.model.scores import spread

WINDOW = 256  # labelled rows behind an accuracy or a sign test
RIDGE = 2.0  # holds a correction near zero, in units of the logits' spread
STEPS = 30


def class_numbers(labels: ArrayLike | None, numbers: Mapping[Any, int], rows: int) -> Indices:
    """Each row's class number, or −1 where its label is None."""
    if labels is None:
        return np.full(rows, -1)
    values = as_labels(labels, rows)
    for label in values:
        if label is not None and label not in numbers:
            some = ", ".join(map(repr, list(numbers)[:8])) + ", ..." * (len(numbers) > 8)
            raise BadRows("bad_labels", f"the model has no class {label!r}; it has {some}")
    return np.array([numbers.get(label, -1) for label in values], dtype=np.int64)


class Scorecard(Part):
    """Hits of the serving and the frozen model on the latest labelled rows."""

    def __init__(self) -> None:
        self.rows = 0
        self.hits: Mask = np.zeros((0, 2), np.bool_)

    def add(self, labels: Indices, served: Indices, frozen: Indices) -> None:
        self.rows += len(labels)
        self.hits = np.r_[self.hits, np.c_[served == labels, frozen == labels]][-WINDOW:]

    def accuracies(self) -> tuple[float, float] | tuple[None, None]:
        if not self.rows:
            return None, None
        served, frozen = self.hits.mean(0).tolist()
        return served, frozen


def outcomes_of(labels: Indices, candidate: Indices, rival: Indices) -> Indices:
    """For each labelled row, 1 if only the candidate is right, −1 if only the rival, else 0."""
    outcomes: Indices = (candidate == labels).astype(np.int64) - (rival == labels)
    return outcomes[labels >= 0]


def lead(outcomes: Indices) -> float:
    """A sign test: beyond ±1, chance is an unlikely cause."""
    return float(outcomes.sum() / (1.5 * np.sqrt(np.abs(outcomes).sum() + 1)))


def correction(points: Matrix, logits: Matrix, labels: Indices) -> tuple[Matrix, Vector]:
    """Weights and a bias to add to a model, so that it mends its errors on labelled points.

    A logistic regression whose prior is centred on the model. Each step minimises Böhning's
    quadratic bound on the loss, so no step size is needed and none can overshoot.
    """
    design = np.c_[points, np.ones(len(points), np.float32)]
    ridge = RIDGE / max(spread(logits), 1) ** 2
    inverse = np.linalg.inv(design.T @ design / 2 + ridge * np.eye(design.shape[1], dtype="f4"))
    targets = labels[:, None] == np.arange(logits.shape[1])
    change = np.zeros((design.shape[1], logits.shape[1]), np.float32)
    for _ in range(STEPS):
        errors = targets - softmax(logits + design @ change)
        change += inverse @ (design.T @ errors - ridge * change)
    return change[:-1], change[-1]
