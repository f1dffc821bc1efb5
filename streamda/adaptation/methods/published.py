"""Subspace alignment as Fernando et al. (2013) published it, on a streamed basis."""

from functools import lru_cache

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.methods.method import Candidate
from streamda.arrays import Matrix
from streamda.model.affine import Affine
from streamda.model.scores import spread
from streamda.model.source import AXES, SourceModel
from streamda.subspace.incremental import IncrementalPCA


class PublishedAlignment:
    """Z-scores each domain on itself, aligns their leading axes, and trains a linear SVM.

    It uses as many axes as the eigengap rule permits. Labelled rows join the training set. Like the
    paper, it supposes that the stream holds the source's classes in about the same proportions.
    """

    def fit(self, source: SourceModel, evidence: Evidence) -> Candidate:
        # Only this method needs scikit-learn, which takes a second to import.
        from sklearn.svm import LinearSVC

        from streamda.model.head import linear_map

        pca, (source_rows, source_axes) = evidence.pca, _z_scored(source)
        scale = _divisors(pca.scale)
        # The streamed axes are those of unscaled rows. Scaling them gives the z-scored covariance.
        scaled = pca.basis * np.sqrt(pca.variances) / scale[:, None]
        axes = np.linalg.svd(scaled, full_matrices=False)[0][:, : evidence.max_dims]
        source_axes = source_axes[:, : axes.shape[1]]
        projection = axes / scale[:, None]

        taught = evidence.labelled & (evidence.labels < len(source.classes))
        aligned = source_rows @ source_axes @ (source_axes.T @ axes)
        points = np.vstack([aligned, (evidence.rows[taught] - pca.mean) @ projection])
        length = float(np.sqrt(np.square(points).sum(1).mean())) + 1e-9
        labels = np.concatenate([source.sample_labels, evidence.labels[taught]])
        # One-vs-rest keeps the model affine. This C matches the paper's one-vs-one SVM.
        weights, bias = linear_map(LinearSVC(C=0.1, dual=False).fit(points / length, labels))
        weights = (projection @ weights / length).astype(np.float32)
        found = Affine(weights, (bias - pca.mean @ weights).astype(np.float32))
        size = spread(evidence.source_logits) / spread(found.logits(evidence.rows))
        return Candidate(found.scaled(size), axes.shape[1])


@lru_cache(maxsize=8)
def _z_scored(source: SourceModel) -> tuple[Matrix, Matrix]:
    """Return the source's sample, z-scored on itself, and its principal axes."""
    rows = (source.sample - source.sample.mean(0)) / _divisors(source.sample.std(0))
    pca = IncrementalPCA(AXES)
    pca.update(rows)
    return rows, pca.basis


def _divisors(deviations: Matrix) -> Matrix:
    """Return each column's deviation. A constant column gets the mean one, to avoid a zero."""
    return np.where(deviations > 1e-4 * deviations.mean(), deviations, deviations.mean() + 1e-9)
