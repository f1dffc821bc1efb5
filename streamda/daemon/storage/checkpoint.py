"""A checkpoint is one stream's fitted state under one source model. This reads and writes it.

A change to these structs, or to the adapter's state, is a change of the format.
"""

import errno
import logging
import time
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, field, msgpack

from streamda.adaptation.settings import Setting
from streamda.adaptation.state import AdapterState
from streamda.arrays import State
from streamda.daemon.storage.files import DAMAGED, stem_of
from streamda.daemon.storage.frames import Damaged, digest, seal, unpack_array, unseal
from streamda.daemon.storage.upgrade import from_format_1, from_format_2
from streamda.dann.schedule import Mark
from streamda.dann.trainer import open_network
from streamda.records.history import HistoryEntry

log = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20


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
    """Open a tuned network for msgspec, and pass an array on as it is."""
    return open_network(value) if isinstance(value, bytes) else value


def encode(name: str, state: StreamState, fingerprint: str) -> bytes:
    if len(data := seal(Checkpoint(name, state), fingerprint)) > MAX_BYTES:
        raise OSError(errno.EFBIG, f"a stream's state may take at most {MAX_BYTES:,} bytes")
    return data


def decode(data: bytes, fingerprint: str | None, file: object) -> tuple[str, StreamState]:
    """Return the stream's name and its state, in the current format.

    Raises Damaged, or a plain ValueError for a whole `file` of a newer format or of another source
    model than this one.
    """
    frame = unseal(data, file)
    if fingerprint is not None and frame.model != digest(fingerprint):
        raise ValueError(f"{file} was learned with another source model; move it out of its folder")
    try:
        if frame.format == 1:
            tree = from_format_1(bytes(frame.body), bytes(frame.tensors))
        else:
            tree = msgpack.decode(frame.body, ext_hook=unpack_array)
        tree = from_format_2(tree) if frame.format < 3 else tree
        found = convert(tree, Checkpoint, dec_hook=with_networks)
    except Exception as error:  # Whatever is wrong with one file, the other streams must start.
        raise Damaged(f"its content cannot be decoded: {error!r:.200}") from error
    return found.stream, found.state


def read(path: Path, fingerprint: str | None = None) -> tuple[str, StreamState]:
    """Return the stream's name and its state from a checkpoint's file, as `decode` does."""
    if path.stat().st_size > MAX_BYTES:
        raise Damaged(f"it is larger than {MAX_BYTES:,} bytes")
    return decode(path.read_bytes(), fingerprint, path)


def read_or_set_aside(path: Path, fingerprint: str) -> tuple[str, StreamState] | None:
    """Read a checkpoint of the state folder, unless it is missing. A damaged one is renamed."""
    try:
        name, state = read(path, fingerprint)
        if stem_of(name) != path.stem:
            raise Damaged("it belongs to another stream")
    except FileNotFoundError:
        return None
    except (Damaged, OSError) as error:
        # A bad sector is damage. A missing permission is the operator's to mend, and loses nothing.
        if isinstance(error, OSError) and error.errno != errno.EIO:
            raise
        aside = path.replace(path.with_name(path.name + DAMAGED))
        log.warning("A checkpoint was set aside as %s: %s.", aside, error)
        return None
    return name, state
