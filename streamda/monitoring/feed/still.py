"""Recognises rows that differ only by noise: a quiet scene, or a camera that sees nothing."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamda.arrays import Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.feed.repeats import WINDOW, directions, squared_distances

SOURCE_ROWS = 512  # the number of source rows that a stream is compared with
COPY_DISTANCE = 0.2  # Rows nearer than this share of a class's squared distances show one object.
# Hysteresis: a feed must pass a threshold by this factor to recover. A picture needs the same
# margin to be called blind on its distance from the source alone.
MARGIN = 1.3
SKETCH = 32  # the number of random directions; they keep squared distances to about 25%
STILL = 0.45  # a still feed's share of near-equal pairs; two pictures give 1/2, three about 1/3


class StillState(Struct, frozen=True):
    still: bool
    blind: bool
    copies: float  # the chance that two recent rows show one object: 1/12 for 12 slots
    sketches: Matrix  # of the latest usable rows
    varied: Matrix | None = None  # the same, from when they last differed by more than noise


def check_still(state: StillState, rows: Matrix, source: SourceModel) -> StillState:
    """Compare the distances among a stream's latest rows with those among the source's.

    A stream is `still` while one or two pictures make up its rows, apart from noise. That is no
    fault: a door stays shut for hours. If the source's own rows lie very close together, as those
    of a sensor at rest do, a stream's rows must lie closer still.
    """
    own, rows = _distances(source), rows[-WINDOW:]
    sketches = np.concatenate([state.sketches, _sketch(rows)])[-WINDOW:].copy()
    if len(sketches) < WINDOW:
        return replace(state, sketches=sketches)
    apart = squared_distances(sketches, sketches) / SKETCH
    np.fill_diagonal(apart, np.inf)
    copies = np.count_nonzero(apart < COPY_DISTANCE * own.within) / apart.size
    # Twice the distance of a copy, since an extractor amplifies the noise in a dark picture.
    noise = 2 * min(COPY_DISTANCE * own.tightest, own.closest)
    noise *= MARGIN if state.still else 1
    alike = np.count_nonzero(apart < noise) / apart.size
    still = bool(alike > STILL)
    blind = still and _is_blind(state, rows, noise, source)
    varied = sketches if alike < STILL / 2 else state.varied
    return StillState(still, blind, float(copies), sketches, varied)


def _is_blind(state: StillState, rows: Matrix, noise: float, source: SourceModel) -> bool:
    """Return whether these rows show a featureless picture, or one unlike all that are known.

    A healthy camera can be as far from the source as a black frame is. So a camera whose rows have
    never varied is blind only if it is farther from all source rows than they are from each other.
    """
    own = _distances(source)
    picture, slack = np.median(rows, axis=0, keepdims=True), MARGIN if state.blind else 1
    if source.restore_units(picture).var() < slack * COPY_DISTANCE * own.flattest:
        return True  # all its columns are about equal, as the pixels of a grey frame are
    from_source = slack * float(squared_distances(picture, source.sample).min())
    if state.varied is None:
        return from_source > max(MARGIN * own.typical, own.far)
    from_earlier = squared_distances(_sketch(picture), state.varied) / SKETCH
    # The picture's own first rows may be among the earlier ones, and the least of many sketched
    # distances comes out too small.
    nearest = MARGIN * from_earlier.min(where=from_earlier > noise, initial=np.inf)
    return bool(min(from_source, slack * nearest) > own.far)


def _sketch(rows: Matrix) -> Matrix:
    return rows @ directions(rows.shape[1], SKETCH)


class _Distances(NamedTuple):
    """Squared distances between source rows."""

    closest: float  # the 10% quantile of a row's distance to the nearest of `WINDOW` others
    within: float  # a typical pair of one class
    tightest: float  # the same, in the class whose rows are most alike
    typical: float  # a typical pair
    far: float  # A row whose nearest neighbour is farther than this is an outlier.
    flattest: float  # the least variance among the raw values of one row


@lru_cache(maxsize=8)
def _distances(source: SourceModel) -> _Distances:
    rows, labels = source.sample[:SOURCE_ROWS], source.sample_labels[:SOURCE_ROWS]
    apart = squared_distances(rows, rows)
    np.fill_diagonal(apart, np.nan)
    nearest, typical = np.nanmin(apart[:, :WINDOW], axis=1), np.nanmean(apart)
    classes = np.flatnonzero(np.bincount(labels) > 1)
    within = [np.nanmedian(apart[labels == each][:, labels == each]) for each in classes] or [0]
    far = max((np.median(nearest) + typical) / 2, np.quantile(np.nanmin(apart, 1), 0.99))
    flattest = source.restore_units(rows).var(1).min()
    found = np.quantile(nearest, 0.1), np.median(within), min(within), typical, far, flattest
    return _Distances(*map(float, found))
