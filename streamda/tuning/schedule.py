"""When a stream is worth tuning. The daemon counts the period in seconds, a replay in rows."""

from typing import NamedTuple, Self

from streamda.adaptation.status import Status

NEW_ROWS = 128  # a quarter of the memory; with fewer, a tuning would repeat the last one


class Mark(NamedTuple):
    """Where a stream stood when it was last tuned. `Mark()` is a stream that never was."""

    rows_learned: int = 0
    scene: int = 0

    @classmethod
    def of(cls, status: Status) -> Self:
        return cls(status.rows_learned, status.scene)


def is_due(status: Status, last: Mark, *, period_over: bool) -> bool:
    """True given enough new rows, once the period is over or as soon as the scene has changed."""
    if status.frozen or status.feed != "ok" or status.in_shadow:
        return False
    was_reset = status.rows_learned < last.rows_learned
    new_rows = status.rows_learned - (0 if was_reset else last.rows_learned)
    return new_rows >= NEW_ROWS and (period_over or status.scene != last.scene)
