"""Measures a stream's distance from the source, in figures that can be compared across streams."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.scores import span, unit
from streamda.model.source import AXES, SourceModel
from streamda.monitoring.feed.still import SOURCE_ROWS
from streamda.subspace.incremental import IncrementalPCA

CLOSE = 0.1  # ε is the similarity that this share of pairs of source rows reach
CLASS_AXES = 32
TINY = 1e-12


class Divergence(NamedTuple):
    tdas: float  # 1: as close to the source as its own held-out rows; 0: nowhere near
    tdas_unaligned: float  # the same measure, on the rows before any correction
    hdh: float  # a linear classifier's accuracy at telling corrected rows from the source's
    angle: float  # radians: 0 for the same subspace, π/2 for orthogonal ones


def measure(
    source: SourceModel, rows: Matrix, corrected: Matrix, basis: Matrix, mix: Vector
) -> Divergence:
    """Compare a window of standardised rows, oldest first, with the source at the same class mix.

    `corrected` holds the same rows without the camera's offset and scale, `basis` the stream's
    d leading axes, and `mix` the window's share of each class.
    """
    halves, dims = _halves(source), basis.shape[1]
    return Divergence(
        tdas=halves.tdas(corrected, dims, basis, mix),
        tdas_unaligned=halves.tdas(rows, dims, None, mix),
        hdh=halves.hdh(corrected, mix),
        angle=_mean_angle(source.axes[:, :dims], basis),
    )


class _Halves:
    """Holds what the measures need of one source. All streams of that source share it.

    One half of the source's sample stands for the source, and the other for a held-out stream. Each
    half gets its own axes, because the model's axes were fitted on both halves.
    """

    def __init__(self, source: SourceModel) -> None:
        half = min(len(source.sample) // 2, SOURCE_ROWS)
        own, self.held_out = source.sample[:half], source.sample[half : 2 * half]
        self.held_out_labels = source.sample_labels[half : 2 * half]
        self.held_out_axes = _principal_axes(self.held_out, AXES)

        self.class_means = source.class_means
        self.class_axes = _principal_axes(source.class_means, CLASS_AXES)
        self.axes = np.linalg.qr(np.c_[self.class_axes, _principal_axes(own, AXES)])[0]
        compared = min(half, SOURCE_ROWS // 2)  # Each refresh costs time for each of these rows.
        self.rows, self.labels = own[:compared], source.sample_labels[:compared]
        self.points = self.rows @ self.axes
        self._calibration = cache(self._calibrate)

    def tdas(self, rows: Matrix, dims: int, basis: Matrix | None, mix: Vector) -> float:
        """Return the share of source-stream pairs with Sim ≥ ε, over that of held-out rows."""
        epsilon, shares = self._calibration(dims, basis is not None)
        close = self._similarities(rows, dims, basis) >= epsilon
        return float(np.count_nonzero(close) / close.size / (shares @ mix))

    def _calibrate(self, dims: int, aligned: bool) -> tuple[float, Vector]:
        """Return ε, and each class's share of pairs that reach it among held-out rows."""
        basis = self.held_out_axes[:, :dims] if aligned else None
        similarities = self._similarities(self.held_out, dims, basis)
        epsilon = float(np.quantile(similarities, 1 - CLOSE))
        close, classes = (similarities >= epsilon).mean(0), len(self.class_means)
        # A pseudo-count of one average row keeps a rare class's share away from zero.
        shares = np.bincount(self.held_out_labels, close, classes) + CLOSE
        shares /= np.bincount(self.held_out_labels, minlength=classes) + 1
        return epsilon, shares

    def _similarities(self, rows: Matrix, dims: int, basis: Matrix | None) -> Matrix:
        """Return Sim between source rows and these, in the source's subspace or in `basis`.

        Both subspaces include the class directions, which a stream of one class would lack.
        Rows are normalised, or a stream would seem closer just because its vectors are longer.
        """
        kept = self.class_axes.shape[1] + dims
        points, axes = self.points[:, :kept], self.axes[:, :kept]
        if basis is not None:
            beyond = span(self.class_axes - basis @ (basis.T @ self.class_axes))
            target = np.concatenate([basis, beyond], axis=1)
            points, axes = points @ (axes.T @ target), target
        similarities: Matrix = unit(points) @ (unit(rows) @ axes).T
        return similarities

    def hdh(self, rows: Matrix, mix: Vector) -> float:
        """Return held-out accuracy of a nearest-mean rule between the stream and the source.

        It is fitted on one half of the window and tested on the other, both ways round. Odd and
        even rows would not do: in a video they are near copies of each other.
        """
        centre = mix.astype(np.float32) @ self.class_means
        weights = (mix[self.labels] + TINY) / np.bincount(self.labels)[self.labels]
        first, second = np.array_split(rows, 2)
        accuracy = 0.0
        for fitted, tested in ((first, second), (second, first)):
            direction = fitted.mean(0) - centre
            boundary = (centre + direction / 2) @ direction
            accuracy += np.mean(tested @ direction > boundary) / 4
            accuracy += (self.rows @ direction <= boundary) @ weights / weights.sum() / 4
        # The accuracy can fall below chance, since the offset was estimated on these same rows.
        return float(np.clip(accuracy, 0.5, 1))


_halves = lru_cache(maxsize=8)(_Halves)


def _mean_angle(source_axes: Matrix, basis: Matrix) -> float:
    """Return the angle whose squared cosine is the mean of those of the principal angles.

    The largest principal angle would say little: it is near π/2 for any two estimated subspaces.
    """
    overlap = np.square(source_axes.T @ basis).sum() / source_axes.shape[1]
    return float(np.arccos(np.sqrt(min(overlap, 1))))


def _principal_axes(rows: Matrix, count: int) -> Matrix:
    pca = IncrementalPCA(count)
    pca.update(rows)
    return pca.basis
