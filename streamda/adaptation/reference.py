"""What every stream measures itself against, derived once from a source model."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamda.adaptation.scores import radius, span, spread, unit
from streamda.adaptation.source import SourceModel
from streamda.arrays import Matrix, Vector


class Reference(NamedTuple):
    basis: Matrix  # the source's principal axes and class directions, orthonormal
    covariance: Matrix  # within classes, in that basis
    variance: Vector  # of each feature
    radius: float
    spread: float  # of the frozen logits
    tops: Vector  # each sample row's highest logit, in ascending order


@lru_cache(maxsize=8)
def reference(source: SourceModel) -> Reference:
    basis = span(np.c_[source.axes, unit(source.class_means).T])
    residuals = (source.sample - source.class_means[source.sample_labels]) @ basis
    logits = source.sample @ source.weights + source.bias
    return Reference(
        basis=basis,
        covariance=residuals.T @ residuals / len(residuals),
        variance=source.sample.var(0),
        radius=radius(source.sample),
        spread=spread(logits),
        tops=np.sort(logits.max(1)),
    )
