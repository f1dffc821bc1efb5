"""Recognises rows that differ only by noise: a quiet scene, or a camera that sees nothing."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamda.arrays import Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.feed.repeats import directions, squared_distances
from streamda.monitoring.state import StillState

SKETCH = 32  # random directions keep a squared distance to within a quarter
SOURCE_ROWS = 1024


class StillCheck:
    """Compares the distances among a stream's latest rows with those among the source's.

    A stream is `still` while one or two pictures make up its rows, apart from noise. That is no
    fault: a door stays shut for hours. A source whose own rows come very close, as those of a
    sensor at rest do, allows its streams the same.

    It is `blind` if that picture is unlike every source row, and unlike what the camera showed
    when its rows last varied. A healthy camera can be as far from the source as a black frame is,
    so one whose rows have never varied is blind only if its picture is much farther still.
    """

    def __init__(self, source: SourceModel, parameters: FeedParameters) -> None:
        self._source, self._parameters = source, parameters
        self._own = _distances(source, parameters.history)
        self.state = StillState(False, False, 0.0, np.zeros((0, SKETCH), np.float32))

    def update(self, rows: Matrix) -> None:
        limits, own, old = self._parameters, self._own, self.state
        rows = rows[-limits.history :]
        sketches = np.concatenate([old.sketches, self._sketch(rows)])[-limits.history :].copy()
        if len(sketches) < limits.history:
            self.state = replace(old, sketches=sketches)
            return
        apart = squared_distances(sketches, sketches) / SKETCH
        np.fill_diagonal(apart, np.inf)
        copies = np.count_nonzero(apart < limits.copy * own.within) / apart.size
        noise = limits.still * min(own.tightest, limits.closest * own.closest)
        noise *= limits.recovery if old.still else 1
        alike = np.count_nonzero(apart < noise) / apart.size
        still = bool(alike > limits.still_share)
        blind = still and self._is_strange(np.median(rows, axis=0, keepdims=True), noise)
        varied = sketches if alike < limits.still_share / 2 else old.varied
        self.state = StillState(still, blind, float(copies), sketches, varied)

    def _sketch(self, rows: Matrix) -> Matrix:
        return rows @ directions(self._source.width, SKETCH)

    def _is_strange(self, picture: Matrix, noise: float) -> bool:
        limits, own, varied = self._parameters, self._own, self.state.varied
        slack = limits.recovery if self.state.blind else 1
        if self._source.restore_units(picture).var() < slack * limits.copy * own.flattest:
            return True  # all its columns are about equal, as the pixels of a grey frame are
        from_source = slack * float(squared_distances(picture, self._source.sample).min())
        if varied is None:
            return from_source > max(limits.unheard_of * own.typical, own.far)
        from_earlier = squared_distances(self._sketch(picture), varied) / SKETCH
        # The picture's own first rows may be among the earlier ones.
        nearest = from_earlier.min(where=from_earlier > noise, initial=np.inf)
        return from_source > own.far and bool(slack * nearest > limits.unseen * own.typical)


class _Distances(NamedTuple):
    """Squared distances between source rows."""

    closest: float  # a tenth of them have a look-alike so near, among a stream's history of others
    within: float  # a typical pair of one class
    tightest: float  # the same, in the class whose rows are most alike
    typical: float  # a typical pair
    far: float  # a nearest row so far off is more of a stranger than a look-alike
    flattest: float  # the least variance among the raw values of one row


@lru_cache(maxsize=8)
def _distances(source: SourceModel, history: int) -> _Distances:
    rows, labels = source.sample[:SOURCE_ROWS], source.sample_labels[:SOURCE_ROWS]
    apart = squared_distances(rows, rows)
    np.fill_diagonal(apart, np.nan)
    nearest, typical = np.nanmin(apart[:, :history], axis=1), np.nanmean(apart)
    classes = np.flatnonzero(np.bincount(labels) > 1)
    within = [np.nanmedian(apart[labels == each][:, labels == each]) for each in classes] or [0]
    far = max((np.median(nearest) + typical) / 2, np.quantile(np.nanmin(apart, 1), 0.99))
    flattest = source.restore_units(rows).var(1).min()
    found = np.quantile(nearest, 0.1), np.median(within), min(within), typical, far, flattest
    return _Distances(*map(float, found))
