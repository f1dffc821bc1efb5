"""Finds the affine map that gives the same answers as a user's classifier.

The map is measured, not read from the classifier's insides: a step along each feature gives one
row of weights. So any chain of affine steps works, and anything else fails the check that follows.
"""

from collections.abc import Callable, Iterator

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.affine import Affine
from streamda.model.classifier import NOT_AFFINE, Classifier
from streamda.model.scores import contrasts

CHECKED_ROWS = 512
STEP = 64.0  # in standard deviations: far enough for float32's rounding not to count
TOLERANCE = 1e-2  # of the scores' spread; half precision stays within it
BLENDED_ROWS = 2048
TIE = 1e-3  # of the scores' spread: classes this close may come in either order

Scores = Callable[[Matrix], Matrix]


def affine_map(classifier: Classifier, rows: Matrix) -> tuple[Affine, bool]:
    """Return the classifier's map of raw rows, and whether the map's scores are log-odds."""
    if classifier.width not in (None, rows.shape[1]):
        raise ValueError(
            f"the classifier takes {classifier.width:,} values, but the rows have {rows.shape[1]:,}"
        )
    sample = rows[:: -(-len(rows) // CHECKED_ROWS)].astype(np.float64)
    for scores, log_odds, advice in _readings(classifier, sample):
        found = _measure(scores, sample)
        if _gives_scores(found, scores, sample):
            if not _gives_answers(found, scores, classifier, _blends(sample)):
                raise ValueError(
                    "the classifier does not answer with the class of its highest linear score, "
                    f"so no linear model has its answers; {advice}"
                )
            return found, log_odds and classifier.log_odds
    raise ValueError(NOT_AFFINE)


def _readings(classifier: Classifier, sample: Matrix) -> Iterator[tuple[Scores, bool, str]]:
    """Yield the scores that are affine for a linear head, a cosine head and a distance head."""

    def linear(rows: Matrix) -> Matrix:
        scores = np.asarray(classifier.scores(rows), np.float64).reshape(len(rows), -1)
        return np.c_[np.zeros(len(rows)), scores] if scores.shape[1] == 1 else scores

    def cosine(rows: Matrix) -> Matrix:
        """Undo the division by a row's length, which does not change the order of the classes."""
        cosines: Matrix = linear(rows) - bias
        return cosines * _lengths(rows) / np.median(_lengths(sample)) + bias

    plain = "give one without a vote or a moved threshold"
    yield linear, True, plain
    bias: Vector = (linear(sample) + linear(-sample)).mean(0) / 2
    yield cosine, True, "it adds a bias to cosines, so send rows of unit length, and fit on those"
    yield lambda rows: -np.square(linear(rows)), False, plain


def _measure(scores: Scores, sample: Matrix) -> Affine:
    centre = sample.mean(0).astype(np.float32).astype(np.float64)
    deviation = sample.std(0)
    # A feature that is constant here still has a weight, which a camera may bring into play.
    sizes = np.where(deviation > 0, deviation, np.maximum(np.abs(centre), deviation.mean()))
    steps = STEP * np.maximum(sizes, 1e-3 * np.abs(centre))
    bias = contrasts(scores(centre[None]))[0]
    weights = np.empty((len(centre), len(bias)))
    for start in range(0, len(centre), CHECKED_ROWS):
        block = slice(start, start + CHECKED_ROWS)
        moves = np.eye(len(steps[block]), len(centre), start) * steps
        weights[block] = (contrasts(scores(centre + moves)) - bias) / steps[block, None]
    return Affine(weights, bias - centre @ weights)


def _gives_scores(found: Affine, scores: Scores, sample: Matrix) -> bool:
    """The map must also hold far from the source, where a camera may be."""
    for rows in (sample.mean(0) - STEP / 8 * (sample - sample.mean(0)), sample):
        true = contrasts(scores(rows))
        if not np.abs(found.logits(rows) - true).max() < TOLERANCE * (true - true.mean(0)).std():
            return False
    return True


def _blends(sample: Matrix) -> Matrix:
    """Return rows between the source's, where a vote or a threshold would show, and as long."""
    rng = np.random.default_rng(0)
    one, other = sample[rng.integers(len(sample), size=(2, BLENDED_ROWS))]
    blends: Matrix = one + rng.random((BLENDED_ROWS, 1)) * (other - one)
    return blends * _lengths(one) / _lengths(blends)


def _gives_answers(found: Affine, scores: Scores, classifier: Classifier, rows: Matrix) -> bool:
    true, ours = contrasts(scores(rows)), found.logits(rows)
    rounding = 2 * np.abs(ours - true).max() + TIE * true.std()
    answers = np.asarray(classifier.answers(rows)).reshape(len(rows), -1)
    if answers.shape == ours.shape:  # A saturated probability may tie with another.
        same = answers[np.arange(len(rows)), ours.argmax(1)] == answers.max(1)
    elif answers.dtype.kind == "f" and classifier.classes is None:
        return True  # The user's own code turns a lone score, or its sigmoid, into an answer.
    else:
        classes = np.array(classifier.classes or range(ours.shape[1]))
        same = len(classes) == ours.shape[1] and answers[:, 0] == classes[ours.argmax(1)]
    second, best = np.sort(ours, axis=1)[:, -2:].T
    return bool((same | (best - second <= rounding)).all())


def _lengths(rows: Matrix) -> Matrix:
    lengths: Matrix = np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30
    return lengths
