"""Affine maps from rows to logits, and how two of them are blended."""

from typing import NamedTuple

from streamda.arrays import Indices, Matrix, Vector


class Affine(NamedTuple):
    """A map from rows, usually standardised, to logits, with a column of `weights` for each output.

    >>> import numpy as np
    >>> left, right = Affine(np.eye(2), np.zeros(2)), Affine(np.eye(2), np.array([4.0, 0.0]))
    >>> left.blend(right, 0.25).logits(np.array([[1.0, 1.0]])).tolist()
    [[2.0, 1.0]]
    """

    weights: Matrix
    bias: Vector

    def logits(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.bias

    def answers(self, rows: Matrix) -> Indices:
        answers: Indices = self.logits(rows).argmax(1)
        return answers

    def scaled(self, factor: float) -> "Affine":
        return Affine(factor * self.weights, factor * self.bias)

    def blend(self, other: "Affine", share: float) -> "Affine":
        """Return the blended map, in which `other` has this share of the logits.

        If both maps hold the same array of weights, so does the result, which saves a copy.
        """
        weights = self.weights
        if other.weights is not weights:
            weights = weights + share * (other.weights - weights)
        return Affine(weights, self.bias + share * (other.bias - self.bias))
