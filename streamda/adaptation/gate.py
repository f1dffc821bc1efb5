"""Decides whether a stream's principal axes are known well enough to align the source to."""

import numpy as np
from msgspec import Struct

from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Matrix, Vector
from streamda.model.scores import radius
from streamda.model.source import SourceModel
from streamda.subspace.eigengap import deviation_bound, max_dims
from streamda.subspace.incremental import IncrementalPCA

RANK = 64  # the most axes in a stream's basis
FEWEST_ROWS = 16
SURPRISE = 12.0  # Pure noise passes the test with a chance under e^−12 for each dimension.
RECALL = 256  # about the number of unseen rows that the test remembers
WAITING = f"waiting for the first {FEWEST_ROWS} distinct rows"


class EigengapGate(Struct):
    """Applies the eigengap rule and, since its bound certifies little, a test on unseen rows.

    The test asks whether some leading axes capture more of those rows' variance than random ones.
    """

    max_dims: int = 0
    bound: float | None = None
    closed: str | None = WAITING  # the reason, or None while the gate is open
    # For each number of axes: how many unseen rows they were tested on, and the sum over those
    # rows of the variance that they captured, divided by what random axes would capture.
    tested: Vector = np.zeros(RANK)
    ratios: Vector = np.zeros(RANK)

    def test(self, pca: IncrementalPCA, unseen: Matrix) -> None:
        """Gather evidence from rows that the basis has not learned from."""
        if pca.effective_rows < 2:
            return
        basis, centred = pca.basis, unseen - pca.mean
        dims = np.arange(1, basis.shape[1] + 1)
        captured = np.square(centred @ basis).sum(0).cumsum() / (np.vdot(centred, centred) + 1e-30)
        kept = RECALL / np.maximum(self.tested, RECALL)
        self.tested, self.ratios = kept * self.tested, kept * self.ratios
        self.tested[: len(dims)] += len(unseen)
        self.ratios[: len(dims)] += len(unseen) * captured * len(basis) / dims

    def check(
        self, source: SourceModel, settings: AdapterSettings, pca: IncrementalPCA, rows: Matrix
    ) -> None:
        """Open or close the gate. Both domains are scaled into the unit ball, so γ has no unit."""
        if min(len(rows), pca.effective_rows + 1) < FEWEST_ROWS:
            self.max_dims, self.bound, self.closed = 0, None, WAITING
            return
        evidence = (
            source.variances / source.reference.radius**2,
            pca.variances / radius(rows) ** 2,
            source.rows,
            pca.effective_rows,
        )
        self.max_dims = max_dims(*evidence, 1.0, settings.gamma, settings.delta)
        bound = deviation_bound(*evidence, max(self.max_dims, 1), 1.0, settings.delta)
        self.bound, self.closed = bound if np.isfinite(bound) else None, None
        if not self.max_dims:
            self.closed = (
                f"{pca.effective_rows:.0f} rows are too few to know this camera as exactly as "
                f"gamma = {settings.gamma:g} demands"
            )
        elif not self._beats_chance():
            self.closed = (
                "the rows look like noise: old ones explain new ones no better than chance"
            )

    def _beats_chance(self) -> bool:
        tested = self.tested[: self.max_dims]
        ratio = np.maximum(self.ratios[: self.max_dims] / np.maximum(tested, 1), 1)
        freedom = tested * np.arange(1, self.max_dims + 1)
        # The exponent of Chernoff's bound on the upper tail of a chi-squared variable.
        return bool((freedom / 2 * (ratio - 1 - np.log(ratio))).max() > SURPRISE)
