"""Makes a user's classifier the source model, from rows of which any number have labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from streamda.arrays import Indices, Matrix
from streamda.inputs import Label
from streamda.model.affine import Affine
from streamda.model.classifier import Classifier, quoted
from streamda.model.head import Fitted, Head
from streamda.model.measuring import affine_map
from streamda.model.scores import spread

FEWEST_CLASS_ROWS = 3  # one for each fold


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
