"""What labelled rows say of a candidate against its rival."""

import numpy as np

from streamda.arrays import Indices


def outcomes_of(labels: Indices, candidate: Indices, rival: Indices) -> Indices:
    """For each labelled row, 1 if only the candidate is right, −1 if only the rival, else 0."""
    outcomes: Indices = (candidate == labels).astype(np.int64) - (rival == labels)
    return outcomes[labels >= 0]


def is_better(outcomes: Indices, deviations: float) -> bool | None:
    """None unless one side leads by so many standard deviations."""
    lead = outcomes.sum() / (deviations * np.sqrt(np.abs(outcomes).sum() + 1))
    return bool(lead > 0) if abs(lead) >= 1 else None
