"""The schema of a stream's stored state. A default is the value that a new stream has.

A field with a default may be added freely. Any other change needs a step in the daemon's
`storage/upgrade.py`. Arrays are replaced and never written to, so a snapshot shares them.
"""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamda.adaptation.status import DecisionKind
from streamda.arrays import Indices, Mask, Matrix, Vector
from streamda.model.predictor import Kind
from streamda.monitoring.state import DriftState, FeedState


class Counts(Struct):
    """These only ever rise."""

    rows: int = 0
    rows_learned: int = 0
    rows_ignored: int = 0
    refreshes: int = 0
    fallbacks: int = 0
    promotions: int = 0
    refusals: int = 0
    drift_events: int = 0
    scene: int = 0


class RowsState(Struct, frozen=True):
    rows: Matrix
    labels: Indices  # the number of an output, or −1


class BlocksState(Struct, frozen=True):
    waiting: RowsState  # as they were sent
    room: int


class StoredBlock(Struct, frozen=True):
    """Standardised rows, as whole multiples of a step."""

    multiples: NDArray[np.int16]
    step: float
    labels: Indices


class ScorecardState(Struct, frozen=True):
    agreement: float | None = None
    labelled_rows: int = 0
    hits: Mask = np.zeros((0, 2), np.bool_)  # of the served and the source model


class PCAState(Struct, frozen=True):
    weight: float
    squared_weight: float
    mean: Vector
    feature_variances: Vector
    factor: Matrix


class GateState(Struct, frozen=True):
    max_dims: int
    bound: float | None
    closed: str | None
    tested: Vector  # for each number of axes, the unseen rows that they were tested on
    ratios: Vector  # and the sum of those rows' captured shares, over a random basis's


class AlignmentState(Struct, frozen=True):
    weights: Matrix
    bias: Vector
    gain: Vector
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
    outcomes: Indices = np.zeros(0, np.int64)  # on labelled rows; see `sign_test`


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


class RefresherState(Struct, frozen=True):
    schedule: ScheduleState = ScheduleState()
    aligner: AlignerState = AlignerState()
    guard: GuardState = GuardState()
    trials: TrialsState = TrialsState()
    approved: tuple[Matrix, Vector] | None = None  # the weights and bias that passed the guard


class PredictorState(Struct, frozen=True):
    version: int
    kind: Kind
    centre: Vector
    weights: Matrix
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


class AdapterState(Struct, frozen=True):
    # What the camera has sent, and what people have said of it.
    counts: Counts
    blocks: BlocksState
    memory: tuple[StoredBlock, ...]
    labelled: RowsState  # standardised; those that have left the memory
    # What was made of that with one source model.
    feed: FeedState
    drift: DriftState
    scorecard: ScorecardState
    refresher: RefresherState
    versions: VersionsState
