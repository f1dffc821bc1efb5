"""The mix of classes that a camera sees, and how far its model leans toward it."""

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.predictor import softmax


def class_mix(logits: Matrix) -> Vector:
    counts: Vector = softmax(logits).sum(0) + 2
    mix: Vector = counts / counts.sum()
    return mix


def mix_bias(mix: Vector) -> Vector:
    """Leans toward the classes that this camera sees, but never by more than 0.8 against any.

    Not with two classes, where it would only trade the rare one's hits for the common one's.
    """
    return 0.65 * (1 - 2 / len(mix)) * np.log(0.7 * mix * len(mix) + 0.3)
