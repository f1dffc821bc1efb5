"""Recognises vectors that come from another extractor or preprocessing than the source's."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamda.arrays import Mask, Matrix, Vector
from streamda.model.scores import average, middle, unit
from streamda.model.source import SourceModel
from streamda.monitoring.feed.repeats import WINDOW
from streamda.monitoring.feed.still import MARGIN, SOURCE_ROWS

LENGTH_FACTOR = 4.0  # Rows this many times longer or shorter than all source rows were rescaled.
CHANCE = 6.0  # Resemblance to the source is a sum of three z-scores, which chance keeps under this.
KEPT_RESEMBLANCE = 1 / 3  # the share of the source's resemblance to itself that any camera keeps


class ForeignState(Struct, frozen=True):
    rescaled: str | None  # what is wrong with the rows' lengths
    unrelated: bool  # whether their columns match the source's no better than chance
    rows: Matrix  # normalised rows since the last block that clearly resembled the source


def check_foreign(
    state: ForeignState, rows: Matrix, usable: Mask, source: SourceModel
) -> ForeignState:
    """Compare a block with the source: the lengths of all its rows, and the usable ones' columns.

    A camera distorts the vectors, but the columns' means, variances and correlations depend mostly
    on the extractor. If the source has too little of such a pattern, as with few columns or
    independent ones, no feed is called unrelated.
    """
    own, raw = _pattern(source), source.restore_units(rows)
    if len(latest := np.flatnonzero(usable)[-WINDOW:]):
        state = _compare_columns(state, unit(raw[latest]), own)
    return replace(state, rescaled=_compare_lengths(state, raw, own.lengths))


def _compare_lengths(state: ForeignState, raw: Matrix, own: "_Lengths") -> str | None:
    lengths = np.sqrt(np.vecdot(raw, raw))
    if _are_unit(lengths, 1e-3) and not own.are_unit:  # the rounding error of float16
        return "they have unit length and the source's do not; is the sender normalising them?"
    length, limit = float(middle(lengths)), LENGTH_FACTOR * own.ratio
    limit /= MARGIN if state.rescaled else 1
    if state.unrelated or not length or own.least / limit <= length <= own.most * limit:
        return None
    cause = "has the sender stopped normalising them" if own.are_unit else "has a unit changed"
    cause += ", or is the view dark" if length < own.least else ""
    return f"their scale is {length / own.typical:.2g} times the source's; {cause}?"


def _compare_columns(state: ForeignState, rows: Matrix, own: "_Pattern") -> ForeignState:
    """Test whether the columns resemble the source's. Most cameras pass by their means alone."""
    rows = np.concatenate([state.rows, rows])[-WINDOW:]
    plain, mean = CHANCE * MARGIN, average(rows)
    resemblance = _agreement(own.means, mean)
    if resemblance < plain:
        resemblance += _agreement(own.spreads, average(np.square(rows - mean)))
    if resemblance < plain:
        ours = _Correlations.of(rows)
        resemblance += own.correlations.overlap(ours) / ours.size
    if resemblance >= plain:
        return replace(state, unrelated=False, rows=state.rows[:0].copy())
    # Similar rows have large chance correlations, so less is expected of them.
    expected = KEPT_RESEMBLANCE * (own.agreement + own.overlap / ours.size)
    unrelated = len(rows) == WINDOW and resemblance < CHANCE < expected
    return replace(state, unrelated=state.unrelated or unrelated, rows=rows.astype(np.float16))


def _are_unit(lengths: Vector, tolerance: float) -> bool:
    return bool(middle(np.abs(lengths - 1)) < tolerance)


def _agreement(ranks: Vector, values: Vector) -> float:
    """Return Spearman's correlation over the columns, as a z-score against shuffling them."""
    return max(float(ranks @ _ranks(values)), 0) * sqrt(len(ranks))


def _ranks(values: Vector) -> Vector:
    """Return the values' ranks, centred and scaled to unit length."""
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
        scaled -= average(scaled.T)[:, None]  # What all columns share says nothing of their order.
        unsized = cls(scaled, np.einsum("ij,ij->j", scaled, scaled), 0.0)
        return unsized._replace(size=sqrt(unsized._off_diagonal_product(unsized)) + 1e-9)

    def overlap(self, other: "_Correlations") -> float:
        """Return the matrices' inner product. Over `other.size`, it is a permutation z-score."""
        width: int = self.rows.shape[1]
        return self._off_diagonal_product(other) / self.size * width / sqrt(2)

    def _off_diagonal_product(self, other: "_Correlations") -> float:
        products = self.rows @ other.rows.T
        return max(float(np.vdot(products, products) - self.diagonal @ other.diagonal), 0)


class _Lengths(NamedTuple):
    least: float
    typical: float
    most: float
    ratio: float  # of a long row's length to a short one's; if it is large, cameras differ too
    are_unit: bool  # whether the lengths are so near 1 that normalising changes little

    @classmethod
    def of(cls, rows: Matrix) -> "_Lengths":
        lengths = np.linalg.norm(rows, axis=1)
        short, long = np.quantile(lengths[lengths > 0], [0.05, 0.95]).tolist()
        least, typical, most = np.quantile(lengths, [0, 0.5, 1]).tolist()
        return cls(least, typical, most, long / short, _are_unit(lengths, 0.1))


class _Pattern(NamedTuple):
    """Statistics of the source's raw rows."""

    lengths: _Lengths
    means: Vector  # the columns' means as ranks, and likewise their spreads
    spreads: Vector
    correlations: _Correlations
    # The scores that held-out source rows would get if they were all of one class.
    agreement: float
    overlap: float


@lru_cache(maxsize=8)
def _pattern(source: SourceModel) -> _Pattern:
    raw = source.restore_units(source.sample)
    rows, labels = unit(raw[:SOURCE_ROWS]), source.sample_labels[:SOURCE_ROWS]
    classes, labels = np.unique(labels, return_inverse=True)
    centres = np.array([rows[labels == label].mean(0) for label in range(len(classes))])
    own, held_out = rows[::2], (rows - centres[labels])[1::2]
    means, spreads, correlations = _ranks(own.mean(0)), _ranks(own.std(0)), _Correlations.of(own)
    agreement = float(np.median([_agreement(means, centre) for centre in centres]))
    agreement += _agreement(spreads, held_out.std(0))
    overlap = correlations.overlap(_Correlations.of(held_out))
    return _Pattern(_Lengths.of(raw), means, spreads, correlations, agreement, overlap)
