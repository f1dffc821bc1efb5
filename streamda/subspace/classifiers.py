"""The paper's classifiers on projected rows, and its choice of d by cross-validation.

Between a source row projected by X_a and a target row projected by X_T, the dot product is the
paper's Sim. So everything here works on d columns, and the width × width operator is never formed.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from streamda.arrays import Indices, Matrix

Classifier: TypeAlias = Literal["svm", "cosine", "sim"]
Predict: TypeAlias = Callable[[Matrix], Indices]

# Bounds on the cost of cross-validation, whatever the size of the source.
_MAX_CANDIDATES = 24
_MAX_ROWS = 2000
# A matrix of similarities is built this many rows at a time.
_CHUNK = 256


def train(classifier: Classifier, points: Matrix, classes: Indices) -> Predict:
    """A linear SVM, or the nearest neighbour by Sim or by its cosine."""
    if classifier == "svm":
        return _svm(points, classes)
    # A query's own length scales all its similarities alike, so it need not be divided out.
    neighbours = normalize(points) if classifier == "cosine" else points
    return lambda queries: np.concatenate(
        [classes[(chunk @ neighbours.T).argmax(1)] for chunk in chunks(queries)]
    )


def choose_dims(
    classifier: Classifier,
    project: Callable[[int], Matrix],
    classes: Indices,
    max_dims: int,
    seed: int,
) -> int:
    """The d ≤ `max_dims` at which the rows `project(d)` have the lowest 2-fold error.

    A tie goes to the larger d: the source cannot tell them apart, and it discards less.
    """
    sample = np.random.default_rng(seed).permutation(len(classes))[:_MAX_ROWS]
    by_class = sample[np.argsort(classes[sample], kind="stable")]
    folds = by_class[::2], by_class[1::2]

    def errors(dims: int) -> int:
        points, wrong = project(dims), 0
        for seen, held in folds, folds[::-1]:
            predict = train(classifier, points[seen], classes[seen])
            wrong += int(np.count_nonzero(predict(points[held]) != classes[held]))
        return wrong

    candidates = np.linspace(max_dims, 1, min(max_dims, _MAX_CANDIDATES)).round().astype(int)
    return int(min(candidates, key=errors))


def chunks(rows: Matrix) -> list[Matrix]:
    return np.split(rows, range(_CHUNK, len(rows), _CHUNK))


def _svm(points: Matrix, classes: Indices) -> Predict:
    if (classes == classes[0]).all():  # a fold of a tiny or lopsided source
        return lambda queries: np.full(len(queries), classes[0])
    # The inverse of the mean squared length makes C free of the data's scale and of d.
    energy = float(np.square(points).sum(1).mean()) or 1.0
    predict: Predict = SVC(kernel="linear", C=1 / energy).fit(points, classes).predict
    return predict
