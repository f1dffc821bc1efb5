"""Small measures of rows and class scores that several parts share."""

from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Matrix, Vector

FEW_CLASSES = 32


class Answers(NamedTuple):
    """One model's answers to a block of rows, computed once for all the monitors that use them."""

    outputs: Indices
    classes: Indices  # the same, but the likeliest class where the output is "unknown"
    confidence: Vector

    @classmethod
    def of(cls, logits: Matrix, classes: int) -> "Answers":
        outputs, odds = logits.argmax(1), by_class(logits)
        odds = odds - odds.max(1, keepdims=True)
        known = outputs if classes == logits.shape[1] else logits[:, :classes].argmax(1)
        return cls(outputs, known, 1 / np.exp(odds, out=odds).sum(1))


def by_class(scores: Matrix) -> Matrix:
    """Lay scores out column by column if there are few classes, which speeds up sums over a row."""
    return np.asfortranarray(scores) if scores.shape[-1] <= FEW_CLASSES else scores


def class_means(rows: Matrix, labels: Indices) -> Matrix:
    means = [rows[labels == label].mean(0, dtype=np.float64) for label in range(labels.max() + 1)]
    return np.array(means, dtype=np.float32)


def average(rows: Matrix) -> Vector:
    """Return the mean row. On a small block, this is faster than `mean`."""
    mean: Vector = np.full(len(rows), 1 / len(rows), rows.dtype) @ rows
    return mean


def middle(values: Matrix) -> Vector:
    """Return the median along the first axis. On a small block, `median` is five times slower."""
    ordered = np.sort(values, axis=0)
    median: Vector = ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2
    return median


def spread(scores: Matrix) -> float:
    """Return how far a row's class scores typically lie apart, which is 1 for one-hot rows."""
    apart, (count, classes) = contrasts(scores), scores.shape
    return float(np.sqrt(np.vdot(apart, apart) / count * classes / (classes - 1))) + 1e-9


def effective_classes(answers: Indices) -> float:
    """Return the answers' perplexity: 1 if all are the same, k if they spread evenly over k."""
    shares = np.unique(answers, return_counts=True)[1] / len(answers)
    return float(np.exp(-shares @ np.log(shares)))


def contrasts(scores: Matrix) -> Matrix:
    """Subtract each row's mean from its class scores, which changes no answer."""
    apart: Matrix = scores - scores.mean(-1, keepdims=True)
    return apart


def unit(rows: Matrix) -> Matrix:
    directions: Matrix = rows / (np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-9)
    return directions


def span(columns: Matrix) -> Matrix:
    """Return an orthonormal basis for columns of about unit length, without redundant ones."""
    sizes, mixtures = np.linalg.eigh((columns.T @ columns).astype(np.float64))
    real = sizes > 1e-4
    basis: Matrix = columns @ (mixtures[:, real] / np.sqrt(sizes[real])).astype(np.float32)
    return basis


def radius(rows: Matrix) -> float:
    """Return the 90th percentile of the centred rows' lengths, which outliers cannot inflate."""
    centred = rows - rows.mean(0)
    lengths = np.sort(np.einsum("ij,ij->i", centred, centred))
    return float(np.sqrt(lengths[int(0.9 * (len(rows) - 1))])) + 1e-12


def top_logits(logits: Matrix) -> Vector:
    """Return how far each row's best logit lies above the mean of its logits."""
    tops: Vector = logits.max(1) - logits.mean(1)
    return tops
