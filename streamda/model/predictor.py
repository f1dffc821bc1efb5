"""The predictor that answers a stream: an immutable map from rows to class probabilities."""

from dataclasses import dataclass
from math import exp
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from streamda.arrays import Matrix, Vector

Kind = Literal["source", "aligned", "tuned"]

_LARGEST_LOGIT = 1e30
_FEW_OUTPUTS = 24  # up to here, Python's arithmetic on one row is quicker than calling numpy's


@runtime_checkable
class Network(Protocol):
    """A tuned network, from raw rows to logits. It serves only beside an affine model."""

    @property
    def onnx(self) -> bytes: ...

    def logits(self, rows: Matrix) -> Matrix: ...


def softmax(logits: Matrix) -> Matrix:
    """Probabilities along the last axis. scipy's would add 0.3 s to the server's start."""
    odds: Matrix = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


@dataclass(frozen=True, eq=False)
class Predictor:
    """One affine map, blended in logit space with `share` of a tuned network if there is one.

    The centre stays apart from the bias: folding it in would cancel away float32's digits on
    features with a large mean. An open stream has one more output than classes, "unknown".
    """

    version: int
    kind: Kind
    centre: Vector
    weights: Matrix
    bias: Vector
    network: Network | None = None
    share: float = 0.0

    def logits(self, rows: Matrix) -> Matrix:
        with np.errstate(over="ignore", invalid="ignore"):
            logits: Matrix = (rows - self.centre) @ self.weights + self.bias
            if self.network is not None:
                logits += self.share * (self.network.logits(rows) - logits)
        # A finite row near float32's limit overflows, and still has to get an answer.
        return np.fmin(np.fmax(logits, -_LARGEST_LOGIT), _LARGEST_LOGIT)

    def probabilities(self, rows: Matrix) -> Matrix:
        return softmax(self.logits(rows))

    def classify(self, rows: Matrix) -> tuple[list[int], list[float]]:
        """Return each row's most likely output, and its probability."""
        probabilities = self.probabilities(rows)
        return probabilities.argmax(1).tolist(), probabilities.max(1).tolist()

    def classify_row(self, row: Vector) -> tuple[int, float, list[float] | Vector]:
        """Classify one row, and also return each output's odds against the best one.

        One row's cost is that of its calls, so this makes few. numpy may warn of overflow.
        """
        if self.network is None:
            logits = (row - self.centre).dot(self.weights) + self.bias
            if len(logits) <= _FEW_OUTPUTS:
                values = logits.tolist()
                best = values.index(top := max(values))
                total = sum(odds := [exp(value - top) for value in values])
            else:
                top = logits[best := int(logits.argmax())]
                total = float(np.add.reduce(odds := np.exp(logits - top)))
            if total >= 1 and abs(top) < _LARGEST_LOGIT:  # a NaN fails both
                return best, 1 / total, odds
        (probabilities,) = self.probabilities(row[None])
        top = float(probabilities[best := int(probabilities.argmax())])
        return best, top, probabilities / top
