"""Plays a stream to streamda's drift detector and to its peers, and counts their alarms."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from river.drift import ADWIN, NoDrift

from streamda import SourceModel
from streamda.arrays import Matrix, Vector
from streamda.monitoring.drift.detector import Change, DriftDetector
from streamda.monitoring.feed.checks import FeedChecks

# The adapter's blocks grow with a stream's age, so each table takes the size that is harder on it.
SMALL_BLOCK = 64  # most tests, and so most chances of a false alarm


class Stream(NamedTuple):
    model: SourceModel
    rows: Matrix
    beliefs: Matrix
    block: int

    @classmethod
    def of(cls, model: SourceModel, features: Matrix, block: int = SMALL_BLOCK) -> "Stream":
        features = features.astype(np.float32)
        return cls(model, model.standardise(features), model.predict_proba(features), block)


def changes(stream: Stream) -> dict[int, Change]:
    """Each change, by the number of rows seen when it was reported. Only whole blocks count."""
    detector, feed, found = DriftDetector(stream.model), FeedChecks(stream.model), {}
    for seen in range(stream.block, len(stream.rows) + 1, stream.block):
        block = slice(seen - stream.block, seen)
        feed.update(stream.rows[block])
        if change := detector.update(stream.rows[block], stream.beliefs[block], feed.copies):
            found[seen] = change
    return found


def river_alarms(detector: ADWIN | NoDrift, values: Vector) -> list[int]:
    alarms = []
    for seen, value in enumerate(values.tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(seen)
    return alarms


DETECTORS: dict[str, Callable[[Stream], list[int]]] = {
    "streamda": lambda stream: [row for row, change in changes(stream).items() if change.new],
    "ADWIN, confidence": lambda stream: river_alarms(ADWIN(), stream.beliefs.max(1)),
    "ADWIN, distance": lambda stream: river_alarms(ADWIN(), np.vecdot(stream.rows, stream.rows)),
    "never": lambda stream: river_alarms(NoDrift(), stream.beliefs[:, 0]),
}


def alarmed(_: Stream, alarms: list[int]) -> bool:
    return bool(alarms)


def tally(
    fleet: Iterable[Stream],
    count: Callable[[Stream, list[int]], int] = lambda _, alarms: len(alarms),
) -> list[int]:
    """For each detector, the sum over the streams of what `count` makes of its alarms."""
    counts = [[count(stream, alarms(stream)) for alarms in DETECTORS.values()] for stream in fleet]
    return np.sum(counts, axis=0).tolist()
