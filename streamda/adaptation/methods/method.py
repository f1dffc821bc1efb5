"""The interface of an adaptation method, and the candidate that it returns."""

from typing import NamedTuple, Protocol

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.model.affine import Affine
from streamda.model.source import SourceModel


class Candidate(NamedTuple):
    """A classifier that a method proposes for a stream. The guard decides how much of it serves.

    `classes` has an output for each of the source's classes, with logits about as far apart as the
    source model's. `confidence` is the method's estimate of its accuracy on this stream; without
    one, the logits keep their scale. `unknown` is the open setting's extra output. Without it, the
    source model's threshold for "unknown" is scaled to the stream's logits.
    """

    classes: Affine
    dims: int = 0  # how many of the stream's axes it used
    confidence: float | None = None
    unknown: Affine | None = None


class Method(Protocol):
    """A method keeps no state, so one instance serves all streams."""

    def fit(self, source: SourceModel, evidence: Evidence) -> Candidate | None:
        """Return a candidate for this evidence, or None to keep what the stream has."""


def candidate_of(method: Method, source: SourceModel, evidence: Evidence) -> Candidate | None:
    """Return the method's candidate, unless its fit has diverged."""
    candidate = method.fit(source, evidence)
    if candidate is None:
        return None
    parts = (*candidate.classes, *(candidate.unknown or ()), candidate.confidence or 0)
    return candidate if all(np.isfinite(each).all() for each in parts) else None
