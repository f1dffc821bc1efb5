"""How many principal axes the evidence supports: the paper's deviation bound and eigengap rule.

Variances are the eigenvalues of a domain's covariance, in descending order. `radius` is B, a bound
on the length of a centred row, in the same units. The gaps grow with the square of the data's scale
and B only linearly, so for a result that is free of scale pass `variances / B**2` and `radius=1`.
"""

import numpy as np

from streamda.arrays import Indices, Vector


def eigengaps(variances: Vector, dims: int | Indices) -> Vector:
    """λ_d − λ_(d+1) for each d in `dims`; 0 where d < 1 or λ_(d+1) is not known."""
    gaps = np.concatenate([[0.0], -np.diff(np.asarray(variances, np.float64)), [0.0]])
    return np.take(gaps, np.asarray(dims), mode="clip")


def deviation_bound(
    source_variances: Vector,
    target_variances: Vector,
    source_rows: float,
    target_rows: float,
    dims: int,
    radius: float,
    delta: float,
) -> float:
    """How far the sample's alignment operator can be from the true one, with probability 1 − δ.

    Infinite where a gap is zero or unknown, or a domain has no rows.
    """
    source_evidence = np.sqrt(source_rows) * eigengaps(source_variances, dims)
    target_evidence = np.sqrt(target_rows) * eigengaps(target_variances, dims)
    with np.errstate(divide="ignore"):
        uncertainty = 1 / np.abs(source_evidence) + 1 / np.abs(target_evidence)
    return float(8 * max(dims, 1) ** 1.5 * radius * _confidence(delta) * uncertainty)


def max_dims(
    source_variances: Vector,
    target_variances: Vector,
    source_rows: float,
    target_rows: float,
    radius: float,
    gamma: float,
    delta: float,
) -> int:
    """The largest d whose gaps hold the deviation under γ, or 0 if there is none.

    Gaps are not monotone, so a smaller d may fail where this one passes.
    """
    if not gamma > 0:
        raise ValueError(f"gamma is a tolerated deviation and must be positive, not {gamma}")
    dims = np.arange(1, min(len(source_variances), len(target_variances)))
    gaps = np.minimum(eigengaps(source_variances, dims), eigengaps(target_variances, dims))
    evidence = gaps * np.sqrt(min(source_rows, target_rows))
    needed = 16 * _confidence(delta) * dims**1.5 * radius / gamma
    return int(dims[(evidence >= needed) & (evidence > 0)].max(initial=0))


def _confidence(delta: float) -> float:
    if not 0 < delta < 1:
        raise ValueError(f"delta is a probability and must lie between 0 and 1, not {delta}")
    return float(1 + np.sqrt(np.log(2 / delta) / 2))
