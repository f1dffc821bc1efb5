"""river's ADWIN, with a state that can be saved."""

from typing import TYPE_CHECKING

import numpy as np

from streamda.arrays import State

if TYPE_CHECKING:
    from river.drift import ADWIN

BASELINE = 8  # zeros to begin with, or a rise that is already under way would have no "before"
MOST_VALUES = 1024


class ReplayedADWIN:
    """Tells when the level of a series of distances has changed.

    ADWIN has no public state, so its inputs since it last started are kept and replayed. To bound
    them, it is started again on the later half whenever there are `MOST_VALUES`.
    """

    def __init__(self) -> None:
        self._values = [0.0] * BASELINE
        self._adwin: ADWIN | None = None

    def update(self, value: float) -> bool:
        if len(self._values) == MOST_VALUES:
            self._values, self._adwin = self._values[MOST_VALUES // 2 :], None
        if self._adwin is None:
            self._adwin = _replay(self._values)
        self._adwin.update(value)
        self._values.append(value)
        return self._adwin.drift_detected

    def state(self) -> State:
        return {"values": np.array(self._values)}

    def restore(self, state: State) -> None:
        self._values, self._adwin = state["values"].tolist(), None


def _replay(values: list[float]) -> "ADWIN":
    from river.drift import ADWIN  # takes a second to import, and a short stream never needs it

    adwin = ADWIN(delta=0.1, clock=1)  # eager, since each detection is checked before it counts
    for value in values:
        adwin.update(value)
    return adwin
