"""Recognises vectors that were not made as the source's were."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from streamda.arrays import Mask, Matrix, Vector
from streamda.model.scores import average, middle, unit
from streamda.model.source import SourceModel
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.state import ForeignState

SOURCE_ROWS = 256  # on each side when the source is compared with itself
GLANCE = 24  # rows whose correlations are tried before those of all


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
        lengths = np.sqrt(np.vecdot(raw, raw))
        if usable.any():
            chosen = slice(None) if usable.all() else usable
            self._compare_columns(raw[chosen], 1 / (lengths[chosen] + 1e-9))
        self.rescaled = self._compare_lengths(lengths)

    def _compare_lengths(self, lengths: Vector) -> str | None:
        own, length = self._own.lengths, float(middle(lengths))
        if _are_unit(lengths, 1e-3) and not own.are_unit:  # half precision rounds so far
            return "they have unit length and the source's do not; is the sender normalising them?"
        limit = self._parameters.length * own.ratio
        limit /= self._parameters.recovery if self.rescaled else 1
        if self.unrelated or not length or own.least / limit <= length <= own.most * limit:
            return None
        cause = "has the sender stopped normalising them" if own.are_unit else "has a unit changed"
        cause += ", or is the view dark" if length < own.least else ""
        return f"their scale is {length / own.typical:.2g} times the source's; {cause}?"

    def _compare_columns(self, raw: Matrix, to_unit: Vector) -> None:
        """The cheapest evidence comes first, and most cameras pass by their means alone."""
        source, limits, new = self._own, self._parameters, len(raw)
        plain = limits.chance * limits.recovery
        if len(self._rows):
            raw = np.concatenate([self._rows, to_unit[:, None] * raw])
            to_unit = np.ones(len(raw), np.float32)
        raw, to_unit = raw[-limits.window :], to_unit[-limits.window :]
        self._rows = self._rows[:0].copy()

        mean = to_unit @ raw / len(raw)
        resemblance = _agreement(source.means, mean)
        if resemblance < plain:
            rows = to_unit[:, None] * raw
            resemblance += _agreement(source.spreads, average(np.square(rows - mean)))
        if resemblance < plain and len(rows) > 4 * GLANCE:
            glance = _Correlations.of(rows[-GLANCE:])
            if resemblance + source.correlations.overlap(glance) / glance.size >= plain:
                resemblance = plain
        if resemblance < plain:
            ours = _Correlations.of(rows)
            resemblance += source.correlations.overlap(ours) / ours.size
        if resemblance >= plain:
            self.unrelated = False
            return
        if new < limits.window:  # or the next block will fill the window by itself
            self._rows = rows[new - limits.window :].astype(np.float16)
        if len(rows) >= limits.history:
            # Similar rows have large chance correlations, so less is expected of them.
            expected = source.agreement + source.overlap / ours.size
            self.unrelated |= resemblance < limits.chance < limits.kept * expected

    def state(self) -> ForeignState:
        return ForeignState(self.rescaled, self.unrelated, self._rows)

    def restore(self, state: ForeignState) -> None:
        self.rescaled, self.unrelated, self._rows = state.rescaled, state.unrelated, state.rows


def _are_unit(lengths: Vector, tolerance: float) -> bool:
    return bool(middle(np.abs(lengths - 1)) < tolerance)


def _agreement(ranks: Vector, values: Vector) -> float:
    """Spearman's correlation over the columns, as a z-score against shuffling them."""
    return max(float(ranks @ _ranks(values)), 0) * sqrt(len(ranks))


def _ranks(values: Vector) -> Vector:
    """Centred, and of unit length."""
    count, ranks = len(values), np.empty(len(values))
    ranks[np.argsort(values)] = np.arange((1 - count) / 2, count / 2)
    return ranks / (sqrt((count**3 - count) / 12) + 1e-9)


class _Correlations(NamedTuple):
    """The correlations between columns, held as rows so that no D × D matrix is formed."""

    rows: Matrix
    diagonal: Vector
    size: float

    @classmethod
    def of(cls, rows: Matrix) -> "_Correlations":
        scaled = rows - average(rows)
        scaled /= np.sqrt(np.einsum("ij,ij->j", scaled, scaled)) + 1e-9
        scaled -= average(scaled.T)[:, None]  # what all columns share survives a shuffle
        unsized = cls(scaled, np.einsum("ij,ij->j", scaled, scaled), 0.0)
        return unsized._replace(size=sqrt(unsized._off_diagonal_product(unsized)) + 1e-9)

    def overlap(self, other: "_Correlations") -> float:
        """Divided by the other's size, a z-score against shuffling the columns."""
        width: int = self.rows.shape[1]
        return self._off_diagonal_product(other) / self.size * width / sqrt(2)

    def _off_diagonal_product(self, other: "_Correlations") -> float:
        products = self.rows @ other.rows.T
        return max(float(np.vdot(products, products) - self.diagonal @ other.diagonal), 0)


class _Lengths(NamedTuple):
    least: float
    typical: float
    most: float
    ratio: float  # of a long row to a short one; where it is large, cameras differ too
    are_unit: bool  # so nearly that normalising changes next to nothing

    @classmethod
    def of(cls, rows: Matrix) -> "_Lengths":
        lengths = np.linalg.norm(rows, axis=1)
        short, long = np.quantile(lengths[lengths > 0], [0.05, 0.95]).tolist()
        least, typical, most = np.quantile(lengths, [0, 0.5, 1]).tolist()
        return cls(least, typical, most, long / short, _are_unit(lengths, 0.1))


class _Pattern(NamedTuple):
    """What the source's raw rows are like."""

    lengths: _Lengths
    means: Vector  # these two as ranks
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
    means, spreads, correlations = _ranks(own.mean(0)), _ranks(own.std(0)), _Correlations.of(own)
    agreement = float(np.median([_agreement(means, centre) for centre in centres]))
    agreement += _agreement(spreads, held_out.std(0))
    overlap = correlations.overlap(_Correlations.of(held_out))
    return _Pattern(_Lengths.of(raw), means, spreads, correlations, agreement, overlap)
