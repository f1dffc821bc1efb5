"""What a checkpoint holds. A change here, or in the adapter's state, is a change of format."""

from msgspec import Struct

from streamda.adaptation.settings import Setting
from streamda.adaptation.state import AdapterState


class StoredCounts(Struct, frozen=True):
    """A stream's counters, in the order of their places in `counters`."""

    received: float
    answered: float
    skipped: float  # to overload
    unknown: float
    last_seen: float


class StreamState(Struct, frozen=True, kw_only=True):
    """Times are Unix times."""

    adapter: AdapterState
    setting: Setting
    counts: StoredCounts
    rows_lost: int  # to errors in learning
    receipts: dict[str, int]  # each client's highest `seq`, so a retry is known after a restart
    tuned_rows: int  # the rows learned, the scene and the time at the last tuning
    tuned_scene: int
    tuned_at: float
    drifted_at: float | None  # the last drift alarm, unless a reset has acknowledged it
    # Of a stream's checkpoints under several source models, the one with the latest `since` counts.
    since: float = 0.0
    previous: str | None = None  # the model that it came from, and can go back to
    told_at: float = 0.0  # the last `label` or `teach`


class Checkpoint(Struct, frozen=True):
    stream: str
    state: StreamState
