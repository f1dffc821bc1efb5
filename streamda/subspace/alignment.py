"""A domain's principal subspace, and the map that aligns one with another."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array

from streamda.arrays import Matrix, Vector
from streamda.subspace import eigengap


@dataclass(frozen=True)
class Subspace:
    """One domain, z-scored on itself, with every principal axis that its rows span."""

    scaler: StandardScaler
    rows: Matrix
    axes: Matrix
    variances: Vector

    @classmethod
    def fit(cls, features: ArrayLike) -> Self:
        scaler = StandardScaler()
        rows = scaler.fit_transform(check_array(features, dtype=np.float64))
        if not np.ptp(rows, axis=0).any():
            raise ValueError("a domain needs at least two different rows to have a subspace")
        pca = PCA().fit(rows)
        spanned = pca.explained_variance_ > 1e-10 * pca.explained_variance_[0]
        return cls(scaler, rows, pca.components_[spanned].T, pca.explained_variance_[spanned])

    def standardise(self, features: ArrayLike) -> Matrix:
        rows: Matrix = self.scaler.transform(check_array(features, dtype=np.float64))
        return rows


def aligned_axes(source_axes: Matrix, target_axes: Matrix) -> Matrix:
    """X_a = X_S M, where M = X_S' X_T minimises ‖X_S M − X_T‖."""
    return source_axes @ (source_axes.T @ target_axes)


def max_dims(source: Subspace, target: Subspace, gamma: float, delta: float) -> int:
    """The paper's eigengap rule, with the longest row of either domain as B."""
    return eigengap.max_dims(*_evidence(source, target), _radius(source, target), gamma, delta)


def deviation_bound(source: Subspace, target: Subspace, dims: int, delta: float) -> float:
    """The paper's bound on the error of the alignment operator at d = `dims`."""
    return eigengap.deviation_bound(
        *_evidence(source, target), dims, _radius(source, target), delta
    )


def _evidence(source: Subspace, target: Subspace) -> tuple[Vector, Vector, int, int]:
    # No variance lies outside the span, so the last axis has a gap too.
    source_variances, target_variances = (np.r_[each.variances, 0] for each in (source, target))
    return source_variances, target_variances, len(source.rows), len(target.rows)


def _radius(*domains: Subspace) -> float:
    return max(float(np.linalg.norm(domain.rows, axis=1).max()) for domain in domains)
