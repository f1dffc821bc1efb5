"""Makes a user's classifier the source model, from rows of which any number have labels.

Its affine map is measured, not read from its insides: a step along each feature gives one row of
weights. So any chain of affine steps works, and anything else fails the check that follows.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from streamda.arrays import Indices, Matrix, Vector
from streamda.inputs import Label
from streamda.model.affine import Affine
from streamda.model.classifier import NOT_AFFINE, Classifier, quoted
from streamda.model.head import Fitted, Head
from streamda.model.scores import contrasts, spread

FEWEST_CLASS_ROWS = 3  # one for each fold
CHECKED_ROWS = 512
STEP = 64.0  # in standard deviations: far enough for float32's rounding not to count
TOLERANCE = 1e-2  # of the scores' spread; half precision stays within it
BLENDED_ROWS = 2048
TIE = 1e-3  # of the scores' spread: classes this close may come in either order

Scores = Callable[[Matrix], Matrix]


class Takeover(NamedTuple):
    """A classifier's map, and the rows from which streamda learns what its classes look like."""

    found: Affine  # of raw rows, with its outputs in the order of `classes`
    log_odds: bool
    classes: NDArray[Any]
    rows: Matrix  # the given rows, and then the stand-ins
    numbers: Indices  # each row's label, or else the classifier's answer
    accuracy: float | None  # None unless every row has a label and every class a row

    @classmethod
    def of(cls, classifier: Classifier, rows: Matrix, labels: Sequence[Label | None]) -> "Takeover":
        found, log_odds = affine_map(classifier, rows)
        used = np.unique([each for each in labels if each is not None]).tolist()
        names = _output_names(classifier, len(found.bias), used)
        classes, order = np.unique(np.array(names), return_index=True)
        found = Affine(found.weights[:, order], found.bias[order])
        places = {str(name): place for place, name in enumerate(classes.tolist())}
        given = np.array([-1 if each is None else places[str(each)] for each in labels])
        answers, told = found.answers(rows), given >= 0
        if classifier.classes is None or classifier.names:
            _check_order(answers[told], given[told], classes.tolist(), order)
        if told.all() and len(counts := np.bincount(given)) == len(classes) and counts.all():
            accuracy = float(np.mean(np.bincount(given, answers == given) / counts))
            if len(rows) > len(classes):
                return cls(found, log_odds, classes, rows, given, accuracy)
        numbers = np.where(told, given, answers)
        stand_ins, theirs = _stand_ins(found, rows, numbers)
        return cls(found, log_odds, classes, np.r_[rows, stand_ins], np.r_[numbers, theirs], None)

    def in_place_of(self, own: Fitted, features: Matrix) -> Fitted:
        """Put the classifier in place of the head that streamda fitted to these rows.

        The own head lends its scaling, in which streams are measured, and its confidence to a
        classifier that gives only margins. The user's cannot be fitted again without a fold, so for
        its scores on new rows it is moved as far as leaving out that fold moved the own one.
        """
        centre, scale = own.head.centre, own.head.scale
        weights, bias = scale[:, None] * self.found.weights, self.found.logits(centre)
        head = Head(centre, scale, weights.astype(np.float32), bias.astype(np.float32))
        own_scores = own.head.logits(features)
        boldness = spread(head.logits(features)) / spread(own_scores)
        if not self.log_odds:
            head, boldness = head.sharpened(1 / boldness), 1.0
        held_out = head.logits(features) + boldness * (own.held_out - own_scores)
        return Fitted(head, own.accuracy if self.accuracy is None else self.accuracy, held_out)


def _output_names(classifier: Classifier, outputs: int, used: list[Any]) -> list[Any]:
    """Name each output as the labels spell it. A file may hold the numbers 0, 1... as text."""
    names, numbers = classifier.classes, list(range(outputs))
    if classifier.names and names in (None, numbers):
        names = list(classifier.names)
        counts = Counter(names)  # ImageNet has two classes called "crane", and both must answer.
        names = [f"{x} ({output})" if counts[x] > 1 else x for output, x in enumerate(names)]
    if names is None:  # LabelEncoder and torchvision number the classes in sorted order.
        numbered = len(used) < outputs and set(map(str, used)) <= set(map(str, numbers))
        names = numbers if numbered else used
    if len(names) != outputs:
        raise ValueError(
            f"the classifier tells {outputs:,} classes apart, but {len(names):,} are named; name "
            "all of its outputs in their order with --classes A,B,..."
        )
    spelled = {str(label): label for label in used}
    if strangers := sorted(set(spelled) - set(map(str, names))):
        raise ValueError(
            f"the label {spelled[strangers[0]]!r} is no class of the classifier, which has "
            f"{quoted(names)}; use those as labels, or name its classes 0, 1, ... with --classes"
        )
    return [spelled[str(name)] for name in names] if len(used) == outputs else names


def _check_order(answers: Indices, labels: Indices, classes: list[Any], order: Indices) -> None:
    """Refuse to put names on numbered outputs when the rows plainly show another order."""
    shares = np.zeros((len(classes), len(classes)))
    np.add.at(shares, (answers, labels), 1 / np.bincount(labels)[labels])
    answered, meant = linear_sum_assignment(shares, maximize=True)
    moved = (answered != meant) & (np.bincount(labels, minlength=len(classes))[meant] > 1)
    if moved.any() and (shares[answered, meant] - shares.diagonal()[meant])[moved].mean() > 0.5:
        likely = [classes[meant[place]] for place in np.argsort(order)]
        raise ValueError(
            f"the classifier's outputs seem to mean {quoted(likely)}, in that order; say so "
            "with --classes A,B,..., or number the labels 0, 1, ... as it does"
        )


def _stand_ins(found: Affine, rows: Matrix, numbers: Indices) -> tuple[Matrix, Indices]:
    """Make rows for the classes that have too few, and return them with their classes.

    The rows that come closest to such a class are moved until it wins by the usual margin.
    """
    logits, classes = found.logits(rows), np.arange(len(found.bias))
    margin = np.median(np.diff(np.sort(logits, axis=1)[:, -2:]))
    behind = logits.max(1, keepdims=True) - logits
    lacking = (FEWEST_CLASS_ROWS - np.bincount(numbers, minlength=len(classes))).clip(0)
    theirs = np.repeat(classes, lacking)
    ranked = (np.resize(behind[:, x].argsort(), lacking[x]) for x in np.flatnonzero(lacking))
    nearest = np.fromiter(chain.from_iterable(ranked), int)
    # Each of these steps raises one class's score by 1, and leaves the others as they are.
    steps = np.linalg.pinv(found.weights, rcond=1e-4)[theirs]
    moved = rows[nearest] + (behind[nearest, theirs] + margin)[:, None] * steps
    return moved.astype(np.float32), theirs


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
    """Whether the map gives the classifier's scores, also on rows far from the source."""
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
