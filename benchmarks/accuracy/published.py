"""Subspace alignment as published, refitted on a window as a stream goes by."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.extmath import randomized_svd

from harness.suites import Domain
from streamda.arrays import Indices, Matrix
from streamda.subspace.alignment import aligned_axes

DIMS, WINDOW, FIRST_FIT = 64, 1024, 32


class _Standardised:
    """Rows z-scored on themselves. A floor keeps a near-constant feature from blowing up."""

    def __init__(self, features: Matrix) -> None:
        variance = features.var(0)
        self._mean, self._scale = features.mean(0), np.sqrt(variance + 0.1 * variance.mean())
        self.rows = self(features)
        self.axes = randomized_svd(self.rows, min(DIMS, len(features) - 1), random_state=0)[2].T

    def __call__(self, features: Matrix) -> Matrix:
        return (features - self._mean) / self._scale


class PublishedAlignment:
    """A shrunken linear discriminant takes the SVM's place: on streams it does better."""

    def __init__(self, source: Domain) -> None:
        self._source, self._labels = _Standardised(source.features), source.labels

    def predict(self, stream: Matrix, frozen: Indices) -> Indices:
        """The frozen model answers until the first fit. A fit is due when the rows have doubled."""
        predicted, start = frozen.copy(), FIRST_FIT
        even = np.full(self._labels.max() + 1, 1 / (self._labels.max() + 1))
        while start < len(stream):
            end, target = start + min(start, WINDOW // 4), _Standardised(stream[:start][-WINDOW:])
            aligned = self._source.rows @ aligned_axes(self._source.axes, target.axes)
            classifier = LinearDiscriminantAnalysis("lsqr", 0.5, even).fit(aligned, self._labels)
            predicted[start:end] = classifier.predict(target(stream[start:end]) @ target.axes)
            start = end
        return predicted
