"""The network that a tuning trains: a layer of prototypes, and a linear layer on top."""

from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix
from streamda.dann.graph import INPUT, Graph
from streamda.dann.view import View

NARROWNESS = 1.5  # a prototype answers exp(NARROWNESS * (cosine − 1))


def likeness(points: Matrix, prototypes: Matrix) -> Matrix:
    answers: Matrix = np.exp(NARROWNESS * (points @ prototypes.T - 1))
    return answers


class Network(NamedTuple):
    """From points of unit length to class scores, which lie near 1 for a row's class and 0 else."""

    prototypes: Matrix
    weights: Matrix

    def scores(self, points: Matrix) -> Matrix:
        return likeness(points, self.prototypes) @ self.weights

    def to_onnx(self, view: View) -> bytes:
        """The same from raw rows."""
        graph = Graph(len(view.centre))
        points = graph.affine(graph.apply("Sub", INPUT, view.centre), view.projection, view.origin)
        points = graph.apply("LpNormalization", points, axis=1)
        shift = np.full(len(self.prototypes), -NARROWNESS)
        answers = graph.apply("Exp", graph.affine(points, NARROWNESS * self.prototypes.T, shift))
        scores = graph.apply("MatMul", answers, self.weights)
        return graph.finish(scores, "logits", self.weights.shape[1])
