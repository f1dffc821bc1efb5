"""Old against new, on true labels alone."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices, Mask
from streamda.model.head import Head
from streamda.model.source_file import Verdict
from streamda.refitting.pool import SOURCE, Pool

FEWEST_LABELS = 20
SOURCE_LOSS = 0.1  # a model that has lost more on the source's own rows has forgotten it


class Comparison(NamedTuple):
    """Accuracies, with all classes counted alike."""

    rows: int
    old: float
    new: float
    error: float  # the standard error of their difference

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

    @property
    def verdict(self) -> Verdict:
        if self.source.old - self.source.new > SOURCE_LOSS:
            return "not better"
        if self.cameras is None:
            return "unproven"
        gain = self.cameras.new - self.cameras.old
        return "better" if gain > self.cameras.error else "not better"

    @property
    def reason(self) -> str:
        if (loss := self.source.old - self.source.new) > SOURCE_LOSS:
            return f"it loses {100 * loss:.1f} points on the source's own rows"
        if self.cameras is None:
            return (
                f"it may have learned wrong answers, and to tell takes {FEWEST_LABELS} labels and "
                "two cameras; `streamda review` chooses rows to label"
            )
        gain, error = 100 * (self.cameras.new - self.cameras.old), 100 * self.cameras.error
        return f"{gain:+.1f} ± {error:.1f} points on held-out cameras"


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
