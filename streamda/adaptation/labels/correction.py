"""Mends a model's errors on labelled rows, and says how it does on labels that were held out."""

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.arrays import Indices, Matrix
from streamda.model.affine import Affine
from streamda.model.predictor import softmax

STEPS = 30
BIAS = 0.05  # The bias's share of the prior variance. More would favour the labelled classes.
DOUBTED = 0.005  # A label counts half if the fit gives it this probability.
LEAST_TRUST = 0.15  # No label counts less than this, so that several can mend a sure error.


def folds_in_time(count: int, folds: int) -> Indices:
    """Return each row's fold. Neighbours in time share one, so no near-copy judges a frame."""
    return np.arange(count) * min(folds, count) // count


class Corrector:
    """Logistic regressions to add to a model, with a prior that is centred on that model.

    They see a window's rows in the stream's basis, from the window's middle, and with the
    directions turned down in which the rows of one class differ anyway.
    """

    def __init__(self, evidence: Evidence) -> None:
        rows, self._labels = evidence.rows[evidence.labelled], evidence.labels[evidence.labelled]
        sizes, directions = np.linalg.eigh(evidence.class_covariance)
        damped = sizes.clip(0) + sizes.mean() + 1e-9
        view = evidence.basis @ directions / np.sqrt(damped)

        # With means in place of medians, a few outliers would make all other rows look alike.
        points = evidence.rows @ view
        middle = np.median(points, 0)
        size = np.sqrt(np.median(np.square(points - middle).sum(1))) + 1e-3
        near = np.linalg.norm(rows @ view - middle, axis=1) < 2 * size
        if 2 * size**2 < np.sum(sizes / damped) and len(set(self._labels[near])) < 2:
            # The window shows one picture, so its rows are told from the source's instead.
            middle, size = np.zeros_like(middle), np.linalg.norm(middle) + size
        weights = np.pad(view / size, ((0, 0), (0, 1)))
        features = Affine(weights, np.append(-middle / size, np.float32(BIAS**0.5)))
        # A fit lies in the span of its rows, which is small while labels are few.
        used = np.linalg.svd(features.logits(rows), full_matrices=False)[2].T
        self._features = Affine(features.weights @ used, features.bias @ used)
        self._design = self._features.logits(rows)

        # There are ten folds while labels are few, and fewer as each fit costs more.
        self._folds = folds_in_time(len(rows), min(max(320 // len(rows), 2), 10))
        fits = np.arange(self._folds[-1] + 2)  # The last fit leaves out no fold.
        self._seen = self._design.T * (self._folds != fits[:, None])[:, None]
        self._curvatures = np.linalg.eigh(self._seen @ self._design / 2)

    def correct(self, model: Affine, logits: Matrix, variance: float) -> tuple[Affine, Matrix]:
        """The corrected model, and each labelled row's logits from the fit without its fold.

        `logits` are the model's on the labelled rows, held out if it has used their labels.
        `variance` is the prior's, of the change in a typical row's logits. Each step minimises
        Böhning's quadratic bound on the loss, so no step size is needed and none can overshoot.
        """
        if not variance:
            return model, logits
        design, (sizes, directions) = self._design, self._curvatures
        inverses = directions / (sizes.clip(0)[:, None] + 1 / variance) @ directions.swapaxes(1, 2)
        targets = self._labels[:, None] == np.arange(logits.shape[1])
        changes = np.zeros((len(inverses), design.shape[1], logits.shape[1]), np.float32)
        for _ in range(STEPS):
            probabilities = softmax(logits + design @ changes)
            own = probabilities[:, targets][..., None]
            errors = np.maximum(own / (own + DOUBTED), LEAST_TRUST) * (targets - probabilities)
            changes += inverses @ (self._seen @ errors - changes / variance)
        weights, bias = (each @ changes[-1] for each in self._features)
        held_out = (logits + design @ changes)[self._folds, np.arange(len(design))]
        return Affine(model.weights + weights, model.bias + bias), held_out
