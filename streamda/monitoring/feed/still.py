"""Recognises rows that differ only by noise: one picture, or the same objects in every frame."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamda.arrays import Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.feed.repeats import directions, squared_distances
from streamda.monitoring.state import StillState

SKETCH = 32  # random directions keep a squared distance to within a quarter
SOURCE_ROWS = 1024


class StillCheck:
    """Measures the distances among the latest rows by those among the source's.

    A source whose own rows come very close, as a sensor's at rest do, so allows its streams the
    same. Several objects that all keep still are a car park at night, and no fault.
    """

    def __init__(self, source: SourceModel, parameters: FeedParameters) -> None:
        self._source, self._parameters = source, parameters
        self._own = _distances(source, parameters.history)
        self.still = False
        self.blind = False  # whether the rows show one thing, which is like no source row
        self.copies = 0.0  # the chance that two recent rows show one object: 1/12 for 12 slots
        self._sketches: Matrix = np.zeros((0, SKETCH), np.float32)

    def update(self, rows: Matrix) -> None:
        limits, own = self._parameters, self._own
        rows = rows[-limits.history :]
        sketches = rows @ directions(self._source.width, SKETCH)
        self._sketches = np.concatenate([self._sketches, sketches])[-limits.history :].copy()
        if len(self._sketches) < limits.history:
            return
        apart = squared_distances(self._sketches, self._sketches) / SKETCH
        np.fill_diagonal(apart, np.inf)

        def share_within(distance: float) -> float:
            return int(np.count_nonzero(apart < distance)) / apart.size

        self.copies = share_within(limits.copy * own.within)
        slack = limits.recovery if self.still or self.blind else 1
        alike = slack * min(own.closest, limits.copy * own.tightest)
        self.still = share_within(limits.still * alike) > 0.5
        # Noise is all that a dark picture holds, and an extractor makes much of it.
        self.blind = share_within(alike) > 0.5 and self._is_strange(rows)

    def _is_strange(self, rows: Matrix) -> bool:
        far = self._own.far / (self._parameters.recovery if self.blind else 1)
        picture = np.median(rows, axis=0, keepdims=True)
        return bool(squared_distances(picture, self._source.sample).min() > far)

    def state(self) -> StillState:
        return StillState(self.still, self.blind, self.copies, self._sketches)

    def restore(self, state: StillState) -> None:
        self.still, self.blind = state.still, state.blind
        self.copies, self._sketches = state.copies, state.sketches


class _Distances(NamedTuple):
    """Squared distances between source rows."""

    closest: float  # a tenth of them have a look-alike so near, among a stream's history of others
    within: float  # a typical pair of one class
    tightest: float  # the same, in the class whose rows are most alike
    far: float  # a nearest row so far off is more of a stranger than a look-alike


@lru_cache(maxsize=8)
def _distances(source: SourceModel, history: int) -> _Distances:
    rows, labels = source.sample[:SOURCE_ROWS], source.sample_labels[:SOURCE_ROWS]
    apart = squared_distances(rows, rows)
    np.fill_diagonal(apart, np.nan)
    nearest = np.nanmin(apart[:, :history], axis=1)
    classes = np.flatnonzero(np.bincount(labels) > 1)
    within = [np.nanmedian(apart[labels == each][:, labels == each]) for each in classes] or [0]
    far = max((np.median(nearest) + np.nanmean(apart)) / 2, np.quantile(np.nanmin(apart, 1), 0.99))
    return _Distances(*map(float, (np.quantile(nearest, 0.1), np.median(within), min(within), far)))
