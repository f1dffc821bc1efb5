"""What one might run in streamda's place. Each is made once a fleet, and called once a stream.

Like streamda, a peer answers a message from the earlier ones alone, and sees no label of a stream.
"""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from harness.fleets import MESSAGE_ROWS
from streamda import SourceModel
from streamda.arrays import Indices, Matrix


class NearestSourceRow:
    """The label of the source row at the smallest angle, among standardised rows."""

    def __init__(self, model: SourceModel, features: Matrix, labels: Indices) -> None:
        self._standardise, self._labels = model.standardise, labels
        self._rows = normalize(model.standardise(features))

    def __call__(self, stream: Matrix) -> Indices:
        return self._labels[(self._standardise(stream) @ self._rows.T).argmax(1)]


class RunningMean:
    """The source model, on rows that are moved from the stream's mean so far to the source's."""

    # The source's mean counts as this many rows, or the first few would be their own centre.
    # Of 1, 8, 32 and 128, this scores best in the natural order.
    PRIOR_ROWS = 128

    def __init__(self, model: SourceModel, features: Matrix, _: Indices) -> None:
        self._model, self._mean = model, features.mean(0, dtype=np.float64)

    def __call__(self, stream: Matrix) -> Indices:
        sums = np.vstack([np.zeros_like(self._mean), np.cumsum(stream - self._mean, axis=0)])
        seen = np.arange(len(stream)) // MESSAGE_ROWS * MESSAGE_ROWS
        return self._model.predict(stream - sums[seen] / (seen[:, None] + self.PRIOR_ROWS))


class PublishedAlignment:
    """Subspace alignment (Fernando et al., 2013), fitted again on a window as a stream goes by.

    A shrunken linear discriminant takes the SVM's place: on streams it does better. The source
    model answers until the first fit, and a fit is due when the rows have doubled, or have grown
    by a quarter of the window.
    """

    DIMS, WINDOW, FIRST_FIT = 64, 1024, 32

    def __init__(self, model: SourceModel, features: Matrix, labels: Indices) -> None:
        self._model, self._labels = model, labels
        source = _Standardised(features, self.DIMS)
        self._axes, self._points = source.axes, source(features) @ source.axes
        self._even = np.full(len(model.classes), 1 / len(model.classes))

    def __call__(self, stream: Matrix) -> Indices:
        predicted, start = self._model.predict(stream), self.FIRST_FIT
        while start < len(stream):
            end = start + min(start, self.WINDOW // 4)
            target = _Standardised(stream[:start][-self.WINDOW :], self.DIMS)
            classifier = LinearDiscriminantAnalysis("lsqr", 0.5, self._even)
            classifier.fit(self._points @ (self._axes.T @ target.axes), self._labels)
            predicted[start:end] = classifier.predict(target(stream[start:end]) @ target.axes)
            start = end
        return predicted


class _Standardised:
    """A domain z-scored on itself. A floor keeps a near-constant feature from blowing up."""

    def __init__(self, features: Matrix, dims: int) -> None:
        variance = features.var(0)
        self._mean, self._scale = features.mean(0), np.sqrt(variance + 0.1 * variance.mean())
        dims = min(dims, len(features) - 1)
        self.axes = randomized_svd(self(features), dims, n_iter=2, random_state=0)[2].T

    def __call__(self, features: Matrix) -> Matrix:
        return (features - self._mean) / self._scale


PEERS = {
    "nearest": NearestSourceRow,
    "mean": RunningMean,
    "published": PublishedAlignment,
}
