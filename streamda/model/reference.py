"""What every stream measures itself against, derived once from a source model."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.scores import radius, span, unit
from streamda.model.source import SourceModel


class Reference(NamedTuple):
    basis: Matrix  # the source's principal axes and class directions, orthonormal
    covariance: Matrix  # within classes, in that basis
    variance: Vector  # of each feature
    radius: float
    class_logits: Matrix  # of each class's mean
    top: float  # a typical row's highest logit


@lru_cache(maxsize=8)
def reference(source: SourceModel) -> Reference:
    basis = span(np.c_[source.axes, unit(source.class_means).T])
    residuals = (source.sample - source.class_means[source.sample_labels]) @ basis
    return Reference(
        basis=basis,
        covariance=residuals.T @ residuals / len(residuals),
        variance=source.sample.var(0),
        radius=radius(source.sample),
        class_logits=source.logits(source.class_means),
        top=float(np.median(source.logits(source.sample).max(1))),
    )
