"""Compares the old model with the new one on true labels, and gives the verdict."""

from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Mask
from streamda.inputs import Label
from streamda.model.source_file import Verdict

FEWEST_LABELS = 20  # of classes that the old model has
TRAINED_MARGIN = 2  # standard errors, since two trainings also differ by chance
SOURCE_LOSS = 0.1  # a model that has lost more on the source's own rows has forgotten it


class Comparison(NamedTuple):
    """Accuracies, with all classes counted alike."""

    rows: int
    old: float
    new: float
    error: float  # the standard error of their difference

    @property
    def gain(self) -> float:
        return self.new - self.old

    @classmethod
    def of(cls, labels: Indices, old: Mask, new: Mask) -> "Comparison":
        """Compare two models, given whether each is right about each row."""
        counts = np.bincount(labels)
        shares = 1 / counts[labels] / np.count_nonzero(counts)
        error = np.linalg.norm(shares[old != new])
        return cls(len(labels), float(shares @ old), float(shares @ new), float(error))

    @classmethod
    def on(cls, among: Mask, labels: Indices, old: Mask, new: Mask) -> "Comparison | None":
        """The comparison on some of the rows, or None if there are none."""
        return cls.of(labels[among], old[among], new[among]) if among.any() else None


class Judgement(NamedTuple):
    """Neither model is adapted, and the old one's answers count under their present names."""

    source: Comparison  # both models have learned these rows
    cameras: Comparison | None  # each camera's labels, for a new model fitted without that camera
    # A trained backbone is judged on all held-out labels, of which `cameras` is a part. So is
    # `unchosen`, without those that a review chose because the old model found them hard.
    labels: Comparison | None = None
    unchosen: Comparison | None = None
    # The old model gets every label of an added class wrong. That must not hide a loss elsewhere.
    known: Comparison | None = None
    added: Comparison | None = None
    lost: tuple[Label, ...] = ()  # classes of the old model that the new one had no rows of

    @property
    def held_out(self) -> dict[str, Comparison]:
        """The comparisons by their rows. The first decides, but a loss in any other overrules."""
        parts = {
            "held-out labels": self.labels,
            "held-out cameras": self.cameras,
            "rows not chosen as hard": self.unchosen,
            "the classes that both models have": self.known if self.added else None,
            "the added classes": self.added,
        }
        return {name: scores for name, scores in parts.items() if scores}

    @property
    def comparisons(self) -> dict[str, Comparison]:
        return self.held_out | {"the source": self.source}

    @property
    def verdict(self) -> Verdict:
        return self._decide()[0]

    @property
    def reason(self) -> str:
        return self._decide()[1]

    def _decide(self) -> tuple[Verdict, str]:
        if (loss := -self.source.gain) > SOURCE_LOSS:
            return "not better", f"it loses {100 * loss:.1f} points on the source's own rows"
        if self.lost:
            return "not better", f"it lacks the class {self.lost[0]!r}, whose labels are gone"
        if not self.held_out:
            return "unproven", (
                f"it may have learned wrong answers. A verdict needs {FEWEST_LABELS} new labels of "
                "the old model's classes, and two cameras unless the backbone is trained. "
                "`streamda review` chooses rows to label"
            )
        worse = [(name, x) for name, x in self.held_out.items() if -x.gain > x.error]
        name, scores = [*worse, *self.held_out.items()][0]
        needed = scores.error * (TRAINED_MARGIN if self.labels else 1)
        reason = f"{100 * scores.gain:+.1f} ± {100 * scores.error:.1f} points on {name}"
        return "better" if scores.gain > needed else "not better", reason


def to_hold_out_apart(folds: Indices, labels: Indices, among: Mask) -> Mask:
    """The rows to move to another fold, so that every trial can learn every added class.

    `among` marks the rows of added classes. If a class lies in one fold, half of its rows move.
    """
    moved = np.zeros(len(folds), np.bool_)
    for label in np.unique(labels[among & (folds >= 0)]):
        if not np.ptp(folds[rows := np.flatnonzero(labels == label)]):
            moved[rows[: len(rows) // 2]] = True
    return moved
