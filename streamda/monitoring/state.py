"""The stored state of the feed checks and of health.

Arrays are replaced and never written to, so a snapshot shares them with the running stream.
"""

from msgspec import Struct

from streamda.arrays import Matrix, Vector


class RepeatsState(Struct, frozen=True):
    signatures: Matrix  # of the latest rows
    repeats: int = 0  # rows since the last one that was new
    far: bool = False  # whether most of the last block was out of all range


class StillState(Struct, frozen=True):
    still: bool
    blind: bool
    copies: float  # the chance that two recent rows show one object: 1/12 for 12 slots
    sketches: Matrix  # of the latest usable rows
    varied: Matrix | None = None  # the same, from when they last differed by more than noise


class ForeignState(Struct, frozen=True):
    rescaled: str | None  # what is wrong with the rows' lengths
    unrelated: bool  # whether their columns match the source's no better than chance
    rows: Matrix  # of unit length, since the last that plainly resembled the source


class FeedState(Struct):
    repeats: RepeatsState
    still: StillState
    foreign: ForeignState
    quiet_share: float = 0.0  # of recent rows, which came while the feed was still or stuck


class HealthState(Struct, frozen=True):
    """Sums over rows, in which the older count for less."""

    answers: Vector  # of each output
    confidence: float
    cosine: float  # of a row with its class
    own_cosine: float  # what a source row of that class would have had
