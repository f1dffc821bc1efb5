"""Pool probabilities over a track, so that every frame of one object votes on its class.

    tracks = Tracks()
    for frame in frames:  # your detector and tracker give a row and a track id for each object
        answer = client.predict("gate-3", frame.rows, probabilities=True)
        pooled = tracks.update(frame.track_ids, answer.probabilities)
        labels = [answer.classes[column] for column in pooled.argmax(axis=1)]

Use one `Tracks` for each camera, and a new one if `answer.classes` changes. Leave out the
objects that have no track yet, since trackers give them all one id, such as -1.
"""

import numpy as np


class Tracks:
    """The mean probabilities of each track so far. It keeps the `most` tracks seen last."""

    def __init__(self, most=10_000):
        self._most, self._sums = most, {}

    def update(self, track_ids, probabilities):
        """Add a frame's rows to their tracks, and return the pooled probabilities of each row."""
        pooled = np.array(probabilities, dtype=float)
        for row, track in zip(pooled, np.asarray(track_ids).tolist(), strict=True):
            row += self._sums.pop(track, 0)
            self._sums[track] = row.copy()
        while len(self._sums) > self._most:
            del self._sums[next(iter(self._sums))]
        return pooled / pooled.sum(axis=1, keepdims=True)
