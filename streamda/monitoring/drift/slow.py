"""river's ADWIN, with a state that can be saved."""

from typing import TYPE_CHECKING

import numpy as np

from streamda.arrays import Vector

if TYPE_CHECKING:
    from river.drift import ADWIN

BASELINE = 8  # zeros to begin with, or a rise that is already under way would have no "before"
MOST_VALUES = 1024


class ReplayedADWIN:
    """Tells when the level of a series of distances has changed.

    ADWIN has no public state, so its inputs since it last started are kept and replayed. To bound
    them, it is started again on the later half whenever there are `MOST_VALUES`.
    """

    def __init__(self, delta: float) -> None:
        self._delta = delta
        self._values = [0.0] * BASELINE
        self._adwin: ADWIN | None = None

    def update(self, value: float) -> bool:
        if len(self._values) == MOST_VALUES:
            self._values, self._adwin = self._values[MOST_VALUES // 2 :], None
        if self._adwin is None:
            self._adwin = _replay(self._values, self._delta)
        self._adwin.update(value)
        self._values.append(value)
        return self._adwin.drift_detected

    def state(self) -> Vector:
        return np.array(self._values)

    def restore(self, values: Vector) -> None:
        self._values, self._adwin = values.tolist(), None


def _replay(values: list[float], delta: float) -> "ADWIN":
    from river.drift import ADWIN  # takes a second to import, and a short stream never needs it

    adwin = ADWIN(delta=delta, clock=1)
    for value in values:
        adwin.update(value)
    return adwin
