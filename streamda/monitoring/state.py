"""The stored state of the feed checks, the drift detector and health.

Arrays are replaced and never written to, so a snapshot shares them with the running stream.
"""

from msgspec import Struct

from streamda.arrays import Matrix, Vector


class RepeatsState(Struct, frozen=True):
    signatures: Matrix  # of the latest rows
    repeats: int  # rows since the last one that was new
    far: bool  # whether most of the last block was out of all range


class StillState(Struct, frozen=True):
    still: bool
    blind: bool
    copies: float
    sketches: Matrix  # of the latest usable rows
    varied: Matrix | None = None  # the same, from when they last differed by more than noise


class ForeignState(Struct, frozen=True):
    rescaled: str | None
    unrelated: bool
    rows: Matrix  # of unit length, since the last that plainly resembled the source


class FeedState(Struct, frozen=True):
    repeats: RepeatsState
    still: StillState
    foreign: ForeignState
    quiet_share: float = 0.0  # of recent rows, which came while the feed was still or stuck


class Level(Struct, frozen=True):
    """Where a stretch of a stream lay."""

    mean: Vector  # sketched
    mix: Vector  # each class's share
    cells: int


class HistoryState(Struct, frozen=True):
    means: Matrix  # these three have an entry for each cell, oldest first
    mixes: Matrix
    variances: Vector
    waiting_rows: Matrix  # too few to fill a cell
    waiting_beliefs: Matrix


class DriftState(Struct, frozen=True):
    score: float
    mix_shift: float
    history: HistoryState
    copies: float  # the most of late
    untested: int  # cells since the last test
    anchor: Level | None  # the start of the scene
    adwin: Vector  # its inputs since it last started
    scenes: tuple[Level, ...]


class HealthState(Struct, frozen=True):
    """Sums over rows, in which the older count for less."""

    answers: Vector  # of each output
    confidence: float
    cosine: float  # of a row with its class
    own_cosine: float  # what a source row of that class would have had
