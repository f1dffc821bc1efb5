"""Subspace alignment as published: one labelled domain, one target, all rows at once."""

from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from streamda.arrays import Indices, Matrix, Vector
from streamda.inputs import as_values
from streamda.subspace import eigengap
from streamda.subspace.classifiers import Classifier, choose_dims, train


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
    return eigengap.max_dims(*_evidence(source, target), gamma, delta)


def _evidence(source: Subspace, target: Subspace) -> tuple[Vector, Vector, int, int, float]:
    # No variance lies outside the span, so the last axis has a gap too.
    source_variances, target_variances = (np.r_[each.variances, 0] for each in (source, target))
    radius = max(float(np.linalg.norm(each.rows, axis=1).max()) for each in (source, target))
    return source_variances, target_variances, len(source.rows), len(target.rows), radius


class SubspaceAlignment(BaseEstimator):  # type: ignore[misc]
    """Train on the source, aligned with the target's principal subspace; predict on the target.

    Each domain is z-scored on itself, so the target should hold the source's classes in about the
    same proportions. For a camera, which seldom does, use `Adapter`.

    `dims` is d. With None, it is chosen by 2-fold cross-validation on the source, up to the d_max
    that the eigengap rule gives for `gamma` and `delta`; `seed` draws the folds. `classifier` is
    "svm" (linear), or the nearest neighbour by "sim" or by its "cosine".

    Fitting sets `classes_`, `dims_`, `max_dims_`, `bound_` (the deviation bound at d),
    `aligned_axes_` (X_a) and `target_axes_` (X_T).

    >>> source = np.array([[0, 0], [1, 2], [8, 9], [9, 8]])
    >>> target = 3 * source + 100
    >>> model = SubspaceAlignment().fit(source, ["free", "free", "busy", "busy"], target)
    >>> model.predict(target).tolist()
    ['free', 'free', 'busy', 'busy']
    """

    def __init__(
        self,
        dims: int | None = None,
        classifier: Classifier = "svm",
        *,
        gamma: float = 1e6,
        delta: float = 0.1,
        seed: int = 0,
    ) -> None:
        self.dims, self.classifier = dims, classifier
        self.gamma, self.delta, self.seed = gamma, delta, seed

    def fit(
        self,
        source: ArrayLike | Subspace,
        labels: ArrayLike,
        target: ArrayLike | Subspace,
        target_labels: ArrayLike | None = None,
    ) -> Self:
        """Align the domains, and train on the labelled rows of both.

        A row whose label is None shapes its domain's subspace only. A domain that takes part in
        many fits can be given as a `Subspace`, which saves its PCA.
        """
        if self.classifier not in (known := get_args(Classifier)):
            raise ValueError(f"classifier is one of {known}, not {self.classifier!r}")
        source = source if isinstance(source, Subspace) else Subspace.fit(source)
        target = target if isinstance(target, Subspace) else Subspace.fit(target)
        if len(source.axes) != len(target.axes):
            raise ValueError(
                f"source rows have {len(source.axes)} values; target rows have {len(target.axes)}"
            )
        source_rows, source_names = _labelled(source, labels, "source")
        target_rows, target_names = _labelled(target, target_labels, "target")
        if len(set(source_names)) < 2:
            raise ValueError("the source needs labelled rows of at least two classes")
        if len({isinstance(name, str) for name in source_names + target_names}) > 1:
            raise ValueError("labels mix text and numbers; use one kind for both domains")
        names, classes = np.unique(source_names + target_names, return_inverse=True)

        limit = max_dims(source, target, self.gamma, self.delta)
        dims = self._dims(source, target, source_rows, classes[: len(source_rows)], limit)
        self.classes_, self.dims_, self.max_dims_ = names, dims, limit
        evidence = _evidence(source, target)
        self.bound_ = eigengap.deviation_bound(*evidence[:4], dims, evidence[4], self.delta)
        self.target_axes_ = target.axes[:, :dims]
        self.aligned_axes_ = aligned_axes(source.axes[:, :dims], self.target_axes_)
        self._source, self._target = source, target
        points = np.vstack([source_rows @ self.aligned_axes_, target_rows @ self.target_axes_])
        self._predict = train(self.classifier, points, classes)
        return self

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        """The label of each target row, which need not be among those given to `fit`."""
        points = self.transform(rows)
        return self.classes_[self._predict(points)]

    def transform(self, rows: ArrayLike) -> Matrix:
        """Target rows in the shared space: T X_T."""
        check_is_fitted(self)
        return self._target.standardise(rows) @ self.target_axes_

    def transform_source(self, rows: ArrayLike) -> Matrix:
        """Source rows in the shared space: S X_a."""
        check_is_fitted(self)
        return self._source.standardise(rows) @ self.aligned_axes_

    def similarity(self, source_rows: ArrayLike, target_rows: ArrayLike) -> Matrix:
        """Sim between each source row and each target row."""
        return self.transform_source(source_rows) @ self.transform(target_rows).T

    def _dims(
        self, source: Subspace, target: Subspace, rows: Matrix, classes: Indices, limit: int
    ) -> int:
        if self.dims is not None:
            spanned = min(len(source.variances), len(target.variances))
            if not 1 <= self.dims <= spanned:
                raise ValueError(
                    f"dims must be 1 to {spanned}, which both domains span, not {self.dims}"
                )
            return self.dims
        if not limit:
            raise ValueError("the eigengap rule permits no axis; add rows, raise gamma or set dims")
        # Both are nested in d, so one product at d_max serves every candidate.
        points = rows @ source.axes[:, :limit]
        alignment = source.axes[:, :limit].T @ target.axes[:, :limit]
        return choose_dims(
            self.classifier, lambda d: points[:, :d] @ alignment[:d, :d], classes, limit, self.seed
        )


def _labelled(domain: Subspace, labels: ArrayLike | None, name: str) -> tuple[Matrix, list[Any]]:
    """The rows of a domain that have a label, and those labels."""
    values = [] if labels is None else as_values(labels, len(domain.rows), f"{name} labels")
    known = [row for row, value in enumerate(values) if value is not None]
    return domain.rows[known], [values[row] for row in known]
