"""Makes one affine predictor of the source model, an alignment and labels."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.alignment.fit import Alignment
from streamda.adaptation.blocks import Batch
from streamda.adaptation.labels.correction import CorrectionParameters, correction
from streamda.adaptation.outputs import UnknownParameters, matching_bar, with_unknown
from streamda.arrays import Matrix, Vector
from streamda.model.predictor import Predictor, softmax
from streamda.model.scores import span, unit
from streamda.model.source import SourceModel


@dataclass(frozen=True)
class BlendParameters:
    lean: float = 0.65  # toward the classes that this camera sees; it helps the worst stream
    even_share: float = 0.3  # of the mix that it leans to, which bounds the lean against any class
    prior_rows: int = 2  # that each class starts with in that mix
    correction: CorrectionParameters = CorrectionParameters()


def blend(
    source: SourceModel,
    alignment: Alignment | None,
    influence: float,
    window: Batch,
    axes: Matrix,
    unknown: UnknownParameters | None,
    parameters: BlendParameters,
) -> Predictor | None:
    """The alignment at the influence that it has earned, then corrected by the window's labels.

    `unknown` is given in the open setting. Returns None if that would be the source model.
    """
    rows, taught = window.rows, window.labelled
    if not influence and not taught:
        return None
    weights, bias = source.weights, source.bias
    if alignment and influence:
        weights = weights + influence * (alignment.weights - weights)
        bias = bias + influence * (alignment.bias - bias)
        bias += influence * _mix_bias(rows @ weights + bias, parameters)
    if unknown:
        corrected = rows + influence * (alignment.correct(rows) - rows) if alignment else rows
        bar = matching_bar(source, source.logits(corrected), rows @ weights + bias, unknown)
        weights, bias = with_unknown(weights, bias, bar)
    if taught:
        basis = span(np.c_[axes, unit(source.class_means).T])
        points, logits = taught.rows @ basis, taught.rows @ weights + bias
        change, shift = correction(points, logits, taught.labels, parameters.correction)
        weights, bias = weights + basis @ change, bias + shift
    return Predictor(0, "aligned", source.centre, weights / source.scale[:, None], bias)


def _mix_bias(logits: Matrix, parameters: BlendParameters) -> Vector:
    """Zero with two classes, where it would only trade the rare one's hits for the common one's."""
    counts: Vector = softmax(logits).sum(0) + parameters.prior_rows
    mix, even = counts / counts.sum(), parameters.even_share
    bias: Vector = parameters.lean * (1 - 2 / len(mix)) * np.log((1 - even) * mix * len(mix) + even)
    return bias
