"""Small measures of rows and class scores that several parts share."""

import numpy as np

from streamda.arrays import Indices, Matrix


def class_means(rows: Matrix, labels: Indices) -> Matrix:
    means = [rows[labels == label].mean(0, dtype=np.float64) for label in range(labels.max() + 1)]
    return np.array(means, dtype=np.float32)


def spread(scores: Matrix) -> float:
    """How far a row's class scores typically lie apart: 1 for one-hot rows."""
    return float(np.sqrt(scores.var(1, ddof=1).mean() * scores.shape[1])) + 1e-9


def unit(rows: Matrix) -> Matrix:
    directions: Matrix = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
    return directions
