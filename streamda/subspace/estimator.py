"""Subspace alignment as published: one labelled domain, one target, all rows at once."""

from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from streamda.arrays import Indices, Matrix
from streamda.inputs import as_values
from streamda.subspace.alignment import Subspace, aligned_axes, deviation_bound, max_dims
from streamda.subspace.classifiers import Classifier, choose_dims, train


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
        """Labelled target rows, if any, join the training set.

        A row whose label is None shapes its domain's subspace only. A domain that takes part in
        many fits can be given as a `Subspace`, which saves its PCA.
        """
        if self.classifier not in get_args(Classifier):
            raise ValueError(
                f"classifier is one of {get_args(Classifier)}, not {self.classifier!r}"
            )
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
        self.bound_ = deviation_bound(source, target, dims, self.delta)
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
