"""Recognises vectors that were not made as the source's were."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from streamda.arrays import Mask, Matrix, Vector
from streamda.model.scores import unit
from streamda.model.source import SourceModel
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.state import ForeignState

SOURCE_ROWS = 256  # on each side when the source is compared with itself


class ForeignCheck:
    """Compares a stream's rows with the source's: their lengths, and their columns.

    A camera shifts and bends the vectors, but which columns are high, which vary and which move
    together is mostly the extractor's doing. A source with too little of such a pattern, as with
    a few columns or independent ones, calls no feed unrelated.
    """

    def __init__(self, source: SourceModel, parameters: FeedParameters) -> None:
        self._source, self._parameters = source, parameters
        self._own = _pattern(source)
        self.rescaled: str | None = None  # what is wrong with the lengths
        self.unrelated = False
        self._rows: Matrix = np.zeros((0, source.width), np.float16)

    def update(self, rows: Matrix, usable: Mask) -> None:
        raw = self._source.restore_units(rows)
        if usable.any():
            directions = np.concatenate([self._rows, unit(raw[usable])])
            self._compare_columns(directions[-self._parameters.window :])
        self.rescaled = self._compare_lengths(np.sqrt(np.vecdot(raw, raw)))

    def _compare_lengths(self, lengths: Vector) -> str | None:
        own, length = self._own.lengths, np.median(lengths)
        was_unit = _are_unit(own, 0.1)  # so near that normalising changes next to nothing
        if _are_unit(lengths, 1e-3) and not was_unit:  # half precision rounds so far
            return "they have unit length and the source's do not; is the sender normalising them?"
        limit = self._parameters.length * self._own.length_ratio
        limit /= self._parameters.recovery if self.rescaled else 1
        if self.unrelated or not length or own.min() / limit <= length <= own.max() * limit:
            return None
        cause = "has the sender stopped normalising them" if was_unit else "has a unit changed"
        return f"their scale is {length / np.median(own):.2g} times the source's; {cause}?"

    def _compare_columns(self, rows: Matrix) -> None:
        source, limits = self._own, self._parameters
        plain = limits.chance * limits.recovery
        resemblance = _agreement(source.means, rows.mean(0))
        if resemblance < plain:  # most cameras pass by their means alone, which costs far less
            ours = _Correlations.of(rows)
            resemblance += _agreement(source.spreads, rows.std(0))
            resemblance += source.correlations.overlap(ours) / ours.size
        if resemblance >= plain:
            self.unrelated, self._rows = False, self._rows[:0].copy()
            return
        self._rows = rows.astype(np.float16)
        if len(rows) >= limits.history:
            # Similar rows have large chance correlations, so less is expected of them.
            expected = source.agreement + source.overlap / ours.size
            self.unrelated |= resemblance < limits.chance < limits.kept * expected

    def state(self) -> ForeignState:
        return ForeignState(self.rescaled, self.unrelated, self._rows)

    def restore(self, state: ForeignState) -> None:
        self.rescaled, self.unrelated, self._rows = state.rescaled, state.unrelated, state.rows


def _are_unit(lengths: Vector, tolerance: float) -> bool:
    return bool(np.median(np.abs(lengths - 1)) < tolerance)


def _agreement(ours: Vector, theirs: Vector) -> float:
    """Spearman's correlation over the columns, as a z-score against shuffling them."""
    ranks = unit(np.argsort(np.argsort([ours, theirs])) - (len(ours) - 1) / 2)
    return max(float(ranks[0] @ ranks[1]), 0) * sqrt(len(ours))


class _Correlations(NamedTuple):
    """The correlations between columns, held as rows so that no D × D matrix is formed."""

    rows: Matrix
    size: float

    @classmethod
    def of(cls, rows: Matrix) -> "_Correlations":
        scaled = unit((rows - rows.mean(0)).T).T
        scaled -= scaled.mean(1, keepdims=True)  # what all columns share survives a shuffle
        return cls(scaled, sqrt(_off_diagonal_product(scaled, scaled)) + 1e-9)

    def overlap(self, other: "_Correlations") -> float:
        """Divided by the other's size, a z-score against shuffling the columns."""
        width: int = self.rows.shape[1]
        return _off_diagonal_product(self.rows, other.rows) / self.size * width / sqrt(2)


def _off_diagonal_product(first: Matrix, second: Matrix) -> float:
    diagonal = np.square(first).sum(0) @ np.square(second).sum(0)
    return max(float(np.square(first @ second.T).sum() - diagonal), 0)


class _Pattern(NamedTuple):
    """What the source's raw rows are like."""

    lengths: Vector
    length_ratio: float  # of a long row to a short one; where it is large, cameras differ too
    means: Vector
    spreads: Vector
    correlations: _Correlations
    # What held-out source rows score, were they all of one class.
    agreement: float
    overlap: float


@lru_cache(maxsize=8)
def _pattern(source: SourceModel) -> _Pattern:
    raw = source.restore_units(source.sample)
    rows, labels = unit(raw[: 2 * SOURCE_ROWS]), source.sample_labels[: 2 * SOURCE_ROWS]
    classes, labels = np.unique(labels, return_inverse=True)
    centres = np.array([rows[labels == label].mean(0) for label in range(len(classes))])
    own, held_out = rows[::2], (rows - centres[labels])[1::2]
    means, spreads, correlations = own.mean(0), own.std(0), _Correlations.of(own)
    agreement = float(np.median([_agreement(means, centre) for centre in centres]))
    agreement += _agreement(spreads, held_out.std(0))
    overlap = correlations.overlap(_Correlations.of(held_out))
    lengths = np.linalg.norm(raw, axis=1)
    short, long = np.quantile(lengths[lengths > 0], [0.05, 0.95]).tolist()
    return _Pattern(lengths, long / short, means, spreads, correlations, agreement, overlap)
