"""The feed checks' tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeedParameters:
    history: int = 64  # rows that a new one is compared with; a frame's objects come in a cycle
    same: float = 1e-3  # in source standard deviations, for an extractor that is not bit-exact
    stuck_after: int = 32  # repeats in a row
    wild: float = 6.0  # times the typical distance from the middle of the row's block

    copy: float = 0.2  # of the squared distance within a class; nearer rows show one object
    still: float = 0.5  # of that, or of the source's closest look-alikes; they show one picture

    window: int = 128  # rows in a test for foreign vectors, at most
    length: float = 4.0  # times beyond the source's longest row or shortest, at the least
    # Resemblance to the source is a sum of three z-scores, which chance hardly ever takes so far.
    chance: float = 6.0
    kept: float = 1 / 3  # of the source's resemblance to itself, which a camera surely keeps
    recovery: float = 1.5  # by this factor a feed must clear a line again, or it would flap
