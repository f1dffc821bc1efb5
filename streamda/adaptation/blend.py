"""Makes one affine map of the source model and an alignment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamda.adaptation.memory.packing import rounded
from streamda.adaptation.outputs import stream_bar, with_unknown
from streamda.arrays import Matrix, Vector
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel
from streamda.model.transfer.fit import Alignment


class Affine(NamedTuple):
    """From standardised rows to a stream's outputs."""

    weights: Matrix
    bias: Vector

    def logits(self, rows: Matrix) -> Matrix:
        return rows @ self.weights + self.bias

    def predictor(self, source: SourceModel) -> Predictor:
        weights = source.predictor.weights
        if self.weights is not source.weights:
            weights = rounded(self.weights / source.scale[:, None])
        return Predictor(0, "aligned", source.centre, weights, self.bias)


def blend(
    source: SourceModel,
    alignment: Alignment | None,
    influence: float,
    rows: Matrix,
    *,
    is_open: bool,
) -> Affine:
    """The alignment with this share of the logits, for a camera with these rows."""
    weights, bias = source.weights, source.bias
    if alignment and influence:
        if alignment.weights is not weights:
            weights = weights + influence * (alignment.weights - weights)
        bias = bias + influence * (alignment.bias - bias)
    if is_open:
        weights, bias = with_unknown(weights, bias, stream_bar(source, rows, rows @ weights + bias))
    return Affine(weights, bias)


def mixture(maps: Sequence[Affine], shares: Vector) -> Affine:
    parts = (np.tensordot(shares, np.array(each), 1) for each in zip(*maps, strict=True))
    return Affine(*(each.astype(np.float32) for each in parts))
