"""Whether a stream's basis is known well enough to align to, and in how many dimensions."""

from typing import NamedTuple

import numpy as np

from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Matrix
from streamda.model.part import Part
from streamda.model.reference import reference
from streamda.model.scores import radius
from streamda.model.source import SourceModel
from streamda.subspace.eigengap import deviation_bound, max_dims
from streamda.subspace.incremental import IncrementalPCA

FEWEST_ROWS = 16
SURPRISE = 12.0  # pure noise passes the test of stability with a chance under e^−12 a dimension
RECALL = 256  # unseen rows whose evidence is carried to the next test


class Gate(NamedTuple):
    max_dims: int = 0
    bound: float | None = None
    closed: str | None = f"waiting for the first {FEWEST_ROWS} distinct rows"


class Stability(Part):
    """Whether some leading axes capture more of unseen rows than as many random ones would."""

    def __init__(self, rank: int) -> None:
        # For each d: the rows tested, and the sum of their captured shares over a random basis's.
        self.rows, self.ratios = np.zeros(rank), np.zeros(rank)

    def add(self, basis: Matrix, unseen: Matrix) -> None:
        dims = np.arange(1, basis.shape[1] + 1)
        captured = np.square(unseen @ basis).sum(0).cumsum() / (np.vdot(unseen, unseen) + 1e-30)
        kept = RECALL / np.maximum(self.rows, RECALL)
        self.rows, self.ratios = kept * self.rows, kept * self.ratios
        self.rows[: len(dims)] += len(unseen)
        self.ratios[: len(dims)] += len(unseen) * captured * len(basis) / dims

    def proven(self, dims: int) -> bool:
        ratio = np.maximum(self.ratios[:dims] / self.rows[:dims], 1)
        freedom = self.rows[:dims] * np.arange(1, dims + 1)
        # The exponent of Chernoff's bound on the upper tail of a chi-squared variable.
        return bool((freedom / 2 * (ratio - 1 - np.log(ratio))).max() > SURPRISE)


def check_gate(
    source: SourceModel,
    pca: IncrementalPCA,
    seen: Matrix,
    stability: Stability,
    settings: AdapterSettings,
) -> Gate:
    """The eigengap rule, and beside it a measured test, since the bound alone certifies little.

    Each domain is scaled into the unit ball, which makes γ independent of the data's scale.
    """
    evidence = (
        source.variances / reference(source).radius ** 2,
        pca.variances / radius(seen) ** 2,
        source.rows,
        pca.effective_rows,
    )
    dims = max_dims(*evidence, 1.0, settings.gamma, settings.delta)
    bound = deviation_bound(*evidence, max(dims, 1), 1.0, settings.delta)
    if not dims:
        return Gate(
            0,
            bound if np.isfinite(bound) else None,
            f"after {pca.effective_rows:.0f} effective rows, no eigengap is wide enough to hold "
            f"the deviation under gamma = {settings.gamma:g}",
        )
    if not stability.proven(dims):
        return Gate(dims, bound, "the stream's basis explains new rows no better than chance")
    return Gate(dims, bound, None)
