"""What a checkpoint holds. A change here, or in the adapter's state, is a change of format."""

from msgspec import Struct

from streamda.adaptation.settings import Setting
from streamda.adaptation.state import AdapterState
from streamda.arrays import Indices, Matrix, Vector
from streamda.dann.schedule import Mark
from streamda.inputs import Label
from streamda.records.entries import Origin
from streamda.records.history import HistoryEntry


class StoredCounts(Struct, frozen=True):
    """A stream's counters, in the order of their places in `counters`."""

    received: float
    answered: float
    skipped: float  # to overload
    unknown: float
    last_seen: float


class EarlierRow(Struct, frozen=True):
    """A labelled or offered row, as format 2 kept it."""

    ref: str
    digest: int
    values: Vector
    origin: Origin
    label: Label | None = None
    worth: float = 0.0
    set_aside: bool = False


class NumberedRows(Struct, frozen=True):
    """Labelled rows as format 1 kept them. Only their source model can give them their meaning."""

    values: Matrix
    standardised: bool
    digests: Indices
    labels: Indices  # the number of an output


class EarlierLabels(Struct, frozen=True):
    """What a checkpoint of format 1 or 2 held that now belongs in the camera's record."""

    kept: tuple[EarlierRow, ...]
    numbered: tuple[NumberedRows, ...]
    told_at: float  # of the last `label` or `teach`
    previous: str | None  # the source model that the stream came from


class StreamState(Struct, frozen=True, kw_only=True):
    """A stream under one source model. Times are Unix times.

    On disk, `adapter.record` and `history` are empty. They are filled in for a move.
    """

    adapter: AdapterState
    setting: Setting
    counts: StoredCounts
    rows_lost: int  # to errors in learning
    receipts: dict[str, int]  # each client's highest `seq`, so a retry is known after a restart
    tuned: Mark
    tuned_at: float
    drifted_at: float | None  # the last drift alarm, unless a reset has acknowledged it
    # Of a stream's checkpoints under several source models, the one with the latest `since` counts.
    since: float = 0.0
    history: tuple[HistoryEntry, ...] = ()
    earlier: EarlierLabels | None = None
    event_times: dict[str, float] = {}  # of the latest event of each kind


class Checkpoint(Struct, frozen=True):
    stream: str
    state: StreamState
