"""Old against new, on true labels alone."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Mask
from streamda.model.head import Head
from streamda.model.source_file import Verdict
from streamda.refitting.pool import SOURCE, Pool

FEWEST_LABELS = 20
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
        """From whether each model is right about each row."""
        counts = np.bincount(labels)
        shares = 1 / counts[labels] / np.count_nonzero(counts)
        error = np.linalg.norm(shares[old != new])
        return cls(len(labels), float(shares @ old), float(shares @ new), float(error))


class Judgement(NamedTuple):
    source: Comparison  # both models have learned these rows
    cameras: Comparison | None  # each camera's labels, for a new model fitted without that camera
    # A trained backbone is judged on all held-out labels, of which `cameras` is a part. So is
    # `unchosen`, without those that a review chose because the old model found them hard.
    labels: Comparison | None = None
    unchosen: Comparison | None = None

    @property
    def held_out(self) -> dict[str, Comparison]:
        """By what they were measured on. The first decides, and any other can object."""
        parts = {
            "held-out labels": self.labels,
            "held-out cameras": self.cameras,
            "rows not chosen as hard": self.unchosen,
        }
        return {name: scores for name, scores in parts.items() if scores}

    @property
    def verdict(self) -> Verdict:
        return self._decide()[0]

    @property
    def reason(self) -> str:
        return self._decide()[1]

    def _decide(self) -> tuple[Verdict, str]:
        if (loss := -self.source.gain) > SOURCE_LOSS:
            return "not better", f"it loses {100 * loss:.1f} points on the source's own rows"
        if not self.held_out:
            return "unproven", (
                f"it may have learned wrong answers, and to tell takes {FEWEST_LABELS} new labels "
                "and, for vectors, two cameras; `streamda review` chooses rows to label"
            )
        worse = [(name, x) for name, x in self.held_out.items() if -x.gain > x.error]
        name, scores = [*worse, *self.held_out.items()][0]
        needed = scores.error * (TRAINED_MARGIN if self.labels else 1)
        reason = f"{100 * scores.gain:+.1f} ± {100 * scores.error:.1f} points on {name}"
        return "better" if scores.gain > needed else "not better", reason


def judge(
    old: Head, new: Head, pool: Pool, folds: Indices, without: Mapping[int, Head]
) -> Judgement:
    """Neither model is adapted, since an adapted one has learned its camera's labels."""
    source, held = pool.only(pool.cameras == SOURCE), pool.told & (folds >= 0)
    on_source = Comparison.of(source.labels, _right(old, source), _right(new, source))
    if held.sum() < FEWEST_LABELS:
        return Judgement(on_source, None)
    told, folds = pool.only(held), folds[held]
    right = np.zeros(len(folds), np.bool_)
    for fold, head in without.items():
        right[folds == fold] = _right(head, told.only(folds == fold))
    return Judgement(on_source, Comparison.of(told.labels, _right(old, told), right))


def _right(head: Head, pool: Pool) -> Mask:
    right: Mask = head.logits(pool.rows).argmax(1) == pool.labels
    return right
