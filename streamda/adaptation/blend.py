"""Makes one affine predictor of the source model, an alignment and labels."""

import numpy as np

from streamda.adaptation.blocks import Batch
from streamda.adaptation.labels.correction import CorrectionParameters, correction
from streamda.adaptation.outputs import stream_bar, with_unknown
from streamda.arrays import Matrix
from streamda.model.predictor import Predictor
from streamda.model.scores import span, unit
from streamda.model.source import SourceModel
from streamda.model.transfer.fit import Alignment


def blend(
    source: SourceModel,
    alignment: Alignment | None,
    influence: float,
    window: Batch,
    axes: Matrix,
    parameters: CorrectionParameters,
    *,
    is_open: bool,
) -> Predictor | None:
    """The alignment at the influence that it has earned, then corrected by the window's labels.

    Returns None if that would be the source model.
    """
    rows, taught = window.rows, window.labelled
    if not influence and not taught:
        return None
    weights, bias = source.weights, source.bias
    if alignment and influence:
        weights = weights + influence * (alignment.weights - weights)
        bias = bias + influence * (alignment.bias - bias)
    if is_open:
        weights, bias = with_unknown(weights, bias, stream_bar(source, rows, rows @ weights + bias))
    if taught:
        basis = span(np.c_[axes, unit(source.class_means).T])
        points, logits = taught.rows @ basis, taught.rows @ weights + bias
        change, shift = correction(points, logits, taught.labels, parameters)
        weights, bias = weights + basis @ change, bias + shift
    return Predictor(0, "aligned", source.centre, weights / source.scale[:, None], bias)
