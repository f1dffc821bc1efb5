"""A stream's stored state. Each part declares its own struct, beside its code.

A field with a default may be added freely. Any other change needs a step in the daemon's
`storage/upgrade.py`. Arrays are replaced and never written to, so a snapshot shares them.
"""

from copy import copy
from typing import TypeVar

from msgspec import Struct

from streamda.adaptation.labels.audit import Pool
from streamda.adaptation.labels.scorecard import Scorecard
from streamda.adaptation.memory.blocks import BlocksState
from streamda.adaptation.memory.memory import Memory
from streamda.adaptation.refresher import RefresherState
from streamda.adaptation.status import Counts
from streamda.adaptation.versions import VersionsState
from streamda.monitoring.drift.detector import DriftState
from streamda.monitoring.feed.checks import FeedState
from streamda.monitoring.health import HealthState
from streamda.records.entries import Entry
from streamda.records.record import Summary

T = TypeVar("T")


class AdapterState(Struct, kw_only=True):
    # What the camera has sent.
    counts: Counts
    blocks: BlocksState
    memory: Memory
    reused_refs: dict[str, int] | None = None  # see `note_reuse`; None if the sender gives no refs
    # What the adapter has derived from those rows, under one source model.
    feed: FeedState
    drift: DriftState
    scorecard: Scorecard
    refresher: RefresherState
    versions: VersionsState
    health: HealthState | None = None
    pools: tuple[Pool, Pool] | None = None  # `Audit.latest` and `Audit.drawing`
    # How much of the camera's record has been applied, and the record unless a daemon stores it.
    followed: Summary
    scene_began: int = 0
    record: tuple[Entry, ...] = ()


def copied(part: T) -> T:
    """Return a copy that shares only what never changes: arrays, tuples and frozen structs."""
    if isinstance(part, Struct) and not part.__struct_config__.frozen:
        new = copy(part)
        for name in part.__struct_fields__:
            setattr(new, name, copied(getattr(part, name)))
        return new
    return copy(part) if isinstance(part, dict) else part
