"""Decides when a stream is worth tuning. The daemon counts seconds, and a replay rows."""

from typing import NamedTuple

from streamda.adaptation.status import Status

NEW_ROWS = 128  # a quarter of the memory; with fewer, a tuning would repeat the last one
LONGEST_WAIT = 8  # periods


class Mark(NamedTuple):
    """A stream's counts at its last tuning. `Mark()` is for a stream that was never tuned."""

    rows_learned: int = 0
    scene: int = 0
    promotions: int = 0
    tries: int = 0  # tunings in a row, that one included, since a promotion or a new scene

    def next(self, status: Status) -> "Mark":
        """Return the mark of a tuning that starts now."""
        return Mark(status.rows_learned, status.scene, status.promotions, self.misses(status) + 1)

    def misses(self, status: Status) -> int:
        """Count the tunings in a row that have gained nothing."""
        return self.tries * ((status.promotions, status.scene) == (self.promotions, self.scene))


def is_due(status: Status, last: Mark, periods: float) -> bool:
    """Whether a stream has enough new rows, and has waited enough `periods` or has a new scene.

    One tuning that gains nothing may be chance. Each further one doubles the wait.
    """
    if status.frozen or status.feed != "ok" or status.in_shadow:
        return False
    was_reset = status.rows_learned < last.rows_learned
    new_rows = status.rows_learned - (0 if was_reset else last.rows_learned)
    wait = min(2 ** max(last.misses(status) - 1, 0), LONGEST_WAIT)
    return new_rows >= NEW_ROWS and (periods >= wait or status.scene != last.scene)
