"""What a checkpoint holds. A change here, or in the adapter's state, is a change of format."""

import time
from typing import Any

from msgspec import Struct, field

from streamda.adaptation.settings import Setting
from streamda.adaptation.state import AdapterState
from streamda.arrays import State
from streamda.dann.schedule import Mark
from streamda.dann.trainer import open_network
from streamda.records.history import HistoryEntry


class StoredCounts(Struct, frozen=True):
    """A stream's counters, in the order of their places in `counters`."""

    received: float
    answered: float
    skipped: float  # to overload
    unknown: float
    last_seen: float


class Progress(Struct):
    """What the learner knows of a stream beside its adapter. Times are Unix times."""

    rows_lost: int = 0  # to errors in learning
    receipts: dict[str, int] = {}  # each client's highest `seq`, to know a retry after a restart
    tuned: Mark = Mark()
    tuned_at: float = field(default_factory=time.time)
    drifted_at: float | None = None  # the last drift alarm, unless a reset has acknowledged it
    # Of a stream's checkpoints under several source models, the one with the latest `since` counts.
    since: float = 0.0

    def supersede(self, other: float) -> None:
        """Make the next checkpoint outrank another one, even if the clock has gone back."""
        self.since = max(time.time(), other + 1)


class StreamState(Struct, frozen=True):
    """A stream under one source model.

    On disk, `adapter.record` and `history` are empty. They are filled in for a move.
    """

    adapter: AdapterState
    setting: Setting
    counts: StoredCounts
    progress: Progress
    event_times: dict[str, float] = {}  # as in `Journal.times`
    history: tuple[HistoryEntry, ...] = ()
    earlier: State | None = None  # the labels of format 1 or 2, until they are in the record


class Checkpoint(Struct, frozen=True):
    stream: str
    state: StreamState


def with_networks(_: type, value: Any) -> Any:
    """The hook for msgspec that opens tuned networks, and passes arrays on as they are."""
    return open_network(value) if isinstance(value, bytes) else value
