"""river's ADWIN, with a state that can be saved."""

from array import array
from typing import TYPE_CHECKING

import numpy as np

from streamda.arrays import Vector

if TYPE_CHECKING:
    from river.drift import ADWIN

MOST_VALUES = 1024


class SustainedLevel:
    """The mean of a series since it last changed: a spell barely moves it, and a trend does.

    ADWIN has no public state, so its inputs since it last started are kept and replayed. To bound
    them, it is started again on the later half whenever there are `MOST_VALUES`.
    """

    def __init__(self, values: Vector | tuple[()] = ()) -> None:
        self._values = array("d", values)
        self._adwin: ADWIN | None = None

    def update(self, value: float) -> float:
        from river.drift import ADWIN  # takes a second to import, and a short stream never needs it

        if len(self._values) == MOST_VALUES:
            self._values, self._adwin = self._values[MOST_VALUES // 2 :], None
        if self._adwin is None:
            self._adwin = ADWIN(clock=1)
            for earlier in self._values:
                self._adwin.update(earlier)
        self._adwin.update(value)
        self._values.append(value)
        return float(self._adwin.estimation)

    def state(self) -> Vector:
        return np.array(self._values)
