"""Mends a model's errors on labelled rows."""

from dataclasses import dataclass

import numpy as np

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.predictor import softmax
from streamda.model.scores import spread


@dataclass(frozen=True)
class CorrectionParameters:
    ridge: float = 2.0  # holds a correction near zero, in units of the logits' spread
    steps: int = 30


def correction(
    points: Matrix, logits: Matrix, labels: Indices, parameters: CorrectionParameters
) -> tuple[Matrix, Vector]:
    """Weights and a bias to add to the model that gave these logits.

    A logistic regression whose prior is centred on the model. Each step minimises Böhning's
    quadratic bound on the loss, so no step size is needed and none can overshoot.
    """
    design = np.c_[points, np.ones(len(points), np.float32)]
    ridge = parameters.ridge / max(spread(logits), 1) ** 2
    inverse = np.linalg.inv(design.T @ design / 2 + ridge * np.eye(design.shape[1], dtype="f4"))
    targets = labels[:, None] == np.arange(logits.shape[1])
    change = np.zeros((design.shape[1], logits.shape[1]), np.float32)
    for _ in range(parameters.steps):
        errors = targets - softmax(logits + design @ change)
        change += inverse @ (design.T @ errors - ridge * change)
    return change[:-1], change[-1]
