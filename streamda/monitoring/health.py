"""Ranks cameras by how well they seem to be served, without labels. It is not their accuracy."""

from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from streamda.arrays import Indices, Matrix, Vector
from streamda.model.scores import Answers, unit
from streamda.model.source import SourceModel

FEWEST_ROWS = 64
RECENT_ROWS = 1024  # the averages' time constant; shorter spans often hold a single class
CLASSES_SHOWN = 5


class HealthState(Struct, frozen=True):
    """Sums over rows, with exponential forgetting."""

    answers: Vector  # the count of each output
    confidence: float
    cosine: float  # between each row and the mean of its predicted class
    own_cosine: float  # the same cosine for the source's own rows of those classes


class Health:
    """The mean of three indicators from 0 to 1, each of which misleads on different cameras.

    - Confidence falls where rows lie between classes, but is high for rows far from all of them.
    - Evenness, the entropy of the answers, falls where one class swallows the others, but also
      where a camera really sees just one. It is left out for a quiet scene.
    - Likeness falls where rows point less towards their class than the source's own do.

    A row costs O(width + classes).
    """

    def __init__(self, source: SourceModel, outputs: int, state: HealthState | None = None) -> None:
        self._outputs = outputs
        self._directions, self._own_cosines = _classes(source)
        self.state = state or HealthState(np.zeros(outputs), 0.0, 0.0, 0.0)

    def update(self, rows: Matrix, answers: Answers) -> None:
        """Take usable, standardised rows, and the answers that they got."""
        old, kept = self.state, float(np.exp(-len(rows) / RECENT_ROWS))
        nearest = answers.classes  # "unknown" has no direction
        self.state = HealthState(
            kept * old.answers + np.bincount(answers.outputs, minlength=self._outputs),
            kept * old.confidence + float(answers.confidence.sum()),
            kept * old.cosine + float(_cosines(rows, self._directions, nearest).sum()),
            kept * old.own_cosine + float(self._own_cosines[nearest].sum()),
        )

    def figures(self, classes: list[Any], *, feed_ok: bool, quiet: bool) -> dict[str, Any]:
        """Return the health's fields of a `Status`. `classes` names each output."""
        sums, rows = self.state, float(self.state.answers.sum())
        if rows < FEWEST_ROWS:
            return {"health": None if feed_ok else 0.0, "confidence": None, "class_shares": {}}
        confidence, shares = min(sums.confidence / rows, 1.0), sums.answers / rows
        seen = shares[: len(self._directions)]
        evenness = -float(seen @ np.log(seen + 1e-12) / np.log(len(seen)))
        likeness = sums.cosine / max(sums.own_cosine, 1e-9)
        signs = [confidence, likeness] if quiet else [confidence, evenness, likeness]
        health = sum(min(max(each, 0), 1) for each in signs) / len(signs)
        by_class: dict[str, float] = {}
        for name, share in zip(map(str, classes), shares.tolist(), strict=True):
            if share:
                by_class[name] = by_class.get(name, 0) + share
        commonest = sorted(by_class.items(), key=lambda each: -each[1])[:CLASSES_SHOWN]
        return {
            "health": health if feed_ok else 0.0,
            "confidence": confidence,
            "class_shares": dict(commonest),
        }


def _cosines(rows: Matrix, directions: Matrix, classes: Indices) -> Vector:
    cosines: Vector = np.vecdot(rows, directions[classes]) / np.sqrt(np.vecdot(rows, rows) + 1e-18)
    return cosines


@lru_cache(maxsize=8)
def _classes(source: SourceModel) -> tuple[Matrix, Vector]:
    """Return each class's direction from the source's centre, and its rows' mean cosine with it."""
    directions, labels = unit(source.class_means), source.sample_labels
    cosines = _cosines(source.sample, directions, labels)
    return directions, np.bincount(labels, cosines) / np.bincount(labels)
