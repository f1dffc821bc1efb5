"""Mends a model's errors on labelled rows, and says how it does on labels that were held out."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.blend import Affine
from streamda.adaptation.memory.blocks import Batch
from streamda.arrays import Matrix
from streamda.model.predictor import softmax
from streamda.model.reference import Reference
from streamda.model.scores import span


@dataclass(frozen=True)
class CorrectionParameters:
    folds: int = 10  # while labels are few; beyond that they fall in proportion, to 2
    few: int = 32
    steps: int = 30
    ridge: float = 1.0  # of the mean variance within a class, added before whitening
    bias: float = 0.05  # its share of the prior variance; more would favour the labelled classes
    one_picture: float = 0.75  # of a class's spread, under which a window shows a single picture
    doubted: float = 0.005  # a label that the fit gives this probability counts half,
    least_trust: float = 0.15  # and none counts less, so that several can mend a sure error


class Corrector:
    """Logistic regressions to add to a model, with a prior that is centred on that model.

    They see a window's rows along the stream's axes, from the window's middle, and with the
    directions turned down in which the rows of one class differ anyway.
    """

    def __init__(
        self, reference: Reference, window: Batch, axes: Matrix, parameters: CorrectionParameters
    ) -> None:
        self._parameters, self._taught = parameters, window.labelled
        basis = span(np.c_[axes, reference.class_axes]) if axes.size else reference.basis
        alignment = reference.basis.T @ basis
        sizes, directions = np.linalg.eigh(alignment.T @ reference.covariance @ alignment)
        view = basis @ directions / np.sqrt(sizes.clip(0) + parameters.ridge * sizes.mean() + 1e-9)

        # Medians, since a few outliers would make all other rows look alike.
        points = window.rows @ view
        middle = np.median(points, 0)
        size = np.sqrt(np.median(np.square(points - middle).sum(1))) + 1e-3
        spread = np.sqrt(np.sum(sizes / (sizes + parameters.ridge * sizes.mean() + 1e-9)))
        near = np.linalg.norm(self._taught.rows @ view - middle, axis=1) < 2 * size
        if size < parameters.one_picture * spread and len(set(self._taught.labels[near])) < 2:
            # Such rows differ only by noise, so they are told from the source's rows instead.
            middle, size = np.zeros_like(middle), np.linalg.norm(middle) + size
        weights = np.pad(view / size, ((0, 0), (0, 1)))
        features = Affine(weights, np.append(-middle / size, np.float32(parameters.bias**0.5)))
        # A fit lies in the span of its rows, which is small while labels are few.
        used = np.linalg.svd(features.logits(self._taught.rows), full_matrices=False)[2].T
        self._features = Affine(features.weights @ used, features.bias @ used)
        self._design = self._features.logits(self._taught.rows)

        count = len(self._taught)
        folds = min(max(parameters.folds * parameters.few // count, 2), parameters.folds, count)
        # Neighbours in time share a fold, or a frame would be judged by its near-copy.
        self._folds = np.arange(count) * folds // count
        fits = np.arange(folds + 1)  # the last leaves out no fold
        self._seen = self._design.T * (self._folds != fits[:, None])[:, None]
        self._curvatures = np.linalg.eigh(self._seen @ self._design / 2)

    def correct(self, model: Affine, variance: float) -> tuple[Affine, Matrix]:
        """The corrected model, and each labelled row's logits from the fit without its fold.

        `variance` is the prior's, of the change in a typical row's logits. Each step minimises
        Böhning's quadratic bound on the loss, so no step size is needed and none can overshoot.
        """
        design, labels, logits = self._design, self._taught.labels, model.logits(self._taught.rows)
        if not variance:
            return model, logits
        parameters, (sizes, directions) = self._parameters, self._curvatures
        inverses = directions / (sizes.clip(0)[:, None] + 1 / variance) @ directions.swapaxes(1, 2)
        targets = labels[:, None] == np.arange(logits.shape[1])
        changes = np.zeros((len(inverses), design.shape[1], logits.shape[1]), np.float32)
        for _ in range(parameters.steps):
            beliefs = softmax(logits + design @ changes)
            own = beliefs[:, targets][..., None]
            trust = np.maximum(own / (own + parameters.doubted), parameters.least_trust)
            errors = trust * (targets - beliefs)
            changes += inverses @ (self._seen @ errors - changes / variance)
        weights, bias = (each @ changes[-1] for each in self._features)
        held_out = (logits + design @ changes)[self._folds, np.arange(len(labels))]
        return Affine(model.weights + weights, model.bias + bias), held_out
