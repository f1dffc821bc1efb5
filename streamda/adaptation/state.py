"""The schema of a stream's stored state. A default is the value that a new stream has.

A field with a default may be added freely. Any other change needs a step in the daemon's
`storage/upgrade.py`. Arrays are replaced and never written to, so a snapshot shares them.
"""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamda.adaptation.status import DecisionKind
from streamda.arrays import Indices, Vector
from streamda.model.predictor import Kind
from streamda.monitoring.drift.detector import DriftState
from streamda.monitoring.state import FeedState, HealthState
from streamda.records.entries import Entry
from streamda.records.record import Summary


class Counts(Struct):
    """These only ever rise."""

    rows: int = 0
    rows_learned: int = 0
    rows_sampled_out: int = 0
    rows_ignored: int = 0
    rows_compared: int = 0
    rows_changed: int = 0
    refreshes: int = 0
    fallbacks: int = 0
    promotions: int = 0
    refusals: int = 0
    drift_events: int = 0
    scene: int = 0


class Packed(Struct, frozen=True):
    """A matrix, each row as multiples of its step. See `packing`."""

    multiples: NDArray[Any]
    steps: Vector


class StoredRows(Struct, frozen=True):
    values: Packed
    digests: Indices
    refs: str  # each is followed by a NUL


class BlocksState(Struct, frozen=True):
    waiting: StoredRows  # raw
    room: int
    late: int
    sent: Indices  # the digests of the latest rows


class MemoryState(Struct, frozen=True):
    blocks: tuple[StoredRows, ...]  # standardised
    older: StoredRows  # in the order of their digests
    passed: int


class Score(Struct, frozen=True, array_like=True):
    """A label, and the answers from before it was learned from, as the numbers of outputs."""

    label: int
    served: int
    source: int
    rank: float | None  # of its confidence in the traffic, from 0 to 1; None if drawn at random


class ScorecardState(Struct, frozen=True):
    agreement: float | None = None
    labelled_rows: int = 0
    scores: dict[int, Score] = {}  # by digest, oldest first
    confidences: Vector = np.zeros(0, np.float32)  # of the last block


class PCAState(Struct, frozen=True):
    weight: float
    squared_weight: float
    mean: Vector
    feature_variances: Vector
    factor: Packed


class GateState(Struct, frozen=True):
    max_dims: int
    bound: float | None
    closed: str | None
    tested: Vector  # for each number of axes, the unseen rows that they were tested on
    ratios: Vector  # and the sum of those rows' captured shares, over a random basis's


class AlignmentState(Struct, frozen=True):
    weights: Packed | None  # None for the source model's own
    bias: Vector
    offset: Vector
    mix: Vector


class AlignerState(Struct, frozen=True):
    pca: PCAState | None = None
    gate: GateState | None = None
    dims: int = 0
    alignment: AlignmentState | None = None
    divergence: dict[str, float] | None = None


class GuardState(Struct, frozen=True):
    influence: float = 0.0
    allowance: float = 1.0


class TrialState(Struct, frozen=True):
    network: bytes  # ONNX
    unseen: int
    share: float


class TrialsState(Struct, frozen=True):
    shadow: TrialState | None = None
    promoted: TrialState | None = None


class ScheduleState(Struct, frozen=True):
    rows: int = 0  # learned in this scene; the others are moments on this count
    next_refresh: int = 0
    changed_at: int | None = None
    sample: int = 1  # the basis learns from one block in so many,
    passed_over: int = 0  # and so many have gone by since the last
    rest_until: int = 0  # till then, a refresh that is due is put off if the rows are familiar


class Moments(Struct, frozen=True):
    mean: Vector
    variance: float


class RefresherState(Struct, frozen=True):
    schedule: ScheduleState = ScheduleState()
    aligner: AlignerState = AlignerState()
    guard: GuardState = GuardState()
    trials: TrialsState = TrialsState()
    approved: tuple[Packed | None, Vector] | None = None  # weights and bias that passed the guard,
    approved_serves: bool = False  # unless they are the current version's
    fitted: Moments | None = None  # of the rows behind the last fit


class PredictorState(Struct, frozen=True):
    version: int
    kind: Kind
    weights: Packed | None  # None for the source model's own
    bias: Vector
    network: bytes | None  # ONNX
    share: float


class DecisionState(Struct, frozen=True):
    number: int
    row: int
    version: int
    kind: DecisionKind
    reason: str


class VersionsState(Struct, frozen=True):
    models: tuple[PredictorState | None, ...]  # the last one serves; None is the source model
    last_version: int
    frozen: bool
    reason: str
    decisions: tuple[DecisionState, ...]
    label_stamps: tuple[int, ...]  # for each model, the stamp of the last label that it could use


class AdapterState(Struct, frozen=True, kw_only=True):
    # What the camera has sent.
    counts: Counts
    blocks: BlocksState
    memory: MemoryState
    reused_refs: dict[str, int] | None = None  # see `note_reuse`; None if the sender gives no refs
    # What was made of that with one source model.
    feed: FeedState
    drift: DriftState
    scorecard: ScorecardState
    refresher: RefresherState
    versions: VersionsState
    health: HealthState | None = None
    # How far it has followed the camera's record, and that record unless it is stored apart.
    followed: Summary
    scene_began: int = 0
    record: tuple[Entry, ...] = ()
