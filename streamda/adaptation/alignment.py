"""Fits the source's classes to a stream's rows, in the stream's own subspace."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.predictor import softmax
from streamda.adaptation.reference import reference
from streamda.adaptation.scores import span, spread, unit
from streamda.adaptation.source import SourceModel
from streamda.arrays import Indices, Matrix, Vector


class Alignment(NamedTuple):
    """A classifier of standardised rows, and the view of the camera that led to it."""

    weights: Matrix
    bias: Vector
    gain: Vector
    offset: Vector
    mix: Vector

    def logits(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.bias


def align(source: SourceModel, rows: Matrix, labels: Indices, axes: Matrix) -> Alignment:
    known = reference(source)
    count, classes = len(rows), len(source.classes)
    gain = np.ones(source.width, np.float32)
    basis = span(np.c_[axes, unit(source.class_means).T])
    alignment = known.basis.T @ basis
    anchors, carried = source.class_means @ basis, alignment.T @ known.covariance @ alignment
    points = rows @ basis
    scores = evidence = rows @ source.weights + source.bias
    own = source.class_means @ source.weights + source.bias
    hold, trust = 4 + count / classes / 4, count / (count + 200) / 2
    mass = softmax(12 * scores / spread(scores)).sum(0)
    for _ in range(3):
        belief = softmax(12 * scores / spread(scores) + 0.3 * np.log(mass + 1))
        belief[labels >= 0] = np.eye(classes)[labels[labels >= 0]]
        mass, sums = belief.sum(0), belief.T @ points
        votes = 1 / (mass + 10)
        votes /= votes @ mass + 1
        offset = votes @ (sums - mass[:, None] * anchors)
        lean = votes @ (belief.T @ evidence - mass[:, None] * own)
        means = (sums + hold * (anchors + offset)) / (mass + hold)[:, None]
        scatter = points.T @ points + means.T * mass @ means - sums.T @ means - means.T @ sums
        covariance = trust * scatter / count + (1 - trust) * carried
        covariance += (0.5 * covariance.trace() / len(covariance) + 1e-9) * np.eye(
            len(covariance), dtype=np.float32
        )
        head = np.linalg.solve(covariance, (means - offset).T)
        head /= np.sqrt(((means - offset) * head.T).sum(1)) + 1e-9
        head *= spread(evidence - lean) / spread((points - offset) @ head)
        scores = (evidence - lean + (points - offset) @ head) / 2
    return Alignment(
        (source.weights + basis @ head) / 2,
        (source.bias - lean - offset @ head) / 2,
        gain,
        belief @ votes @ rows - votes * mass @ source.class_means,
        mass / mass.sum(),
    )
