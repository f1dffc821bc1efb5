"""Whether a stream's basis is known well enough to align to, and in how many dimensions."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.settings import AdapterSettings
from streamda.adaptation.state import GateState
from streamda.arrays import Matrix
from streamda.model.scores import radius
from streamda.model.source import SourceModel
from streamda.subspace.eigengap import deviation_bound, max_dims
from streamda.subspace.incremental import IncrementalPCA


@dataclass(frozen=True)
class GateParameters:
    fewest_rows: int = 16
    surprise: float = 12.0  # pure noise passes with a chance under e^−12 a dimension
    recall: int = 256  # unseen rows whose evidence is carried to the next test


class EigengapGate:
    """The eigengap rule, and beside it a measured test, since the bound alone certifies little.

    The test is whether some leading axes capture more of unseen rows than random ones would.
    `closed` is the reason, or None while the gate is open.
    """

    def __init__(
        self,
        source: SourceModel,
        settings: AdapterSettings,
        parameters: GateParameters,
        rank: int,
        state: GateState | None = None,
    ) -> None:
        self._source, self._settings, self._parameters = source, settings, parameters
        waiting = f"waiting for the first {parameters.fewest_rows} distinct rows"
        state = state or GateState(0, None, waiting, np.zeros(rank), np.zeros(rank))
        self.max_dims, self.bound, self.closed = state.max_dims, state.bound, state.closed
        self._tested, self._ratios = state.tested, state.ratios

    def test(self, pca: IncrementalPCA, unseen: Matrix) -> None:
        """Gather evidence from rows that the basis has not learned from."""
        if pca.effective_rows + 1 < self._parameters.fewest_rows:
            return
        basis, centred, recall = pca.basis, unseen - pca.mean, self._parameters.recall
        dims = np.arange(1, basis.shape[1] + 1)
        captured = np.square(centred @ basis).sum(0).cumsum() / (np.vdot(centred, centred) + 1e-30)
        kept = recall / np.maximum(self._tested, recall)
        self._tested, self._ratios = kept * self._tested, kept * self._ratios
        self._tested[: len(dims)] += len(unseen)
        self._ratios[: len(dims)] += len(unseen) * captured * len(basis) / dims

    def check(self, pca: IncrementalPCA, seen: Matrix) -> None:
        """Open or close. Both domains are scaled into the unit ball, so γ has no unit."""
        source, settings, fewest = self._source, self._settings, self._parameters.fewest_rows
        if min(len(seen), pca.effective_rows + 1) < fewest:
            self.max_dims, self.bound = 0, None
            self.closed = f"waiting for {fewest} rows of the source's classes"
            return
        evidence = (
            source.variances / source.reference.radius**2,
            pca.variances / radius(seen) ** 2,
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
        elif not self._beats_chance(self.max_dims):
            self.closed = (
                "the rows look like noise: old ones explain new ones no better than chance"
            )

    def _beats_chance(self, dims: int) -> bool:
        ratio = np.maximum(self._ratios[:dims] / self._tested[:dims], 1)
        freedom = self._tested[:dims] * np.arange(1, dims + 1)
        # The exponent of Chernoff's bound on the upper tail of a chi-squared variable.
        return bool((freedom / 2 * (ratio - 1 - np.log(ratio))).max() > self._parameters.surprise)

    def state(self) -> GateState:
        return GateState(self.max_dims, self.bound, self.closed, self._tested, self._ratios)
