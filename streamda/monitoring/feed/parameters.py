"""The feed checks' tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeedParameters:
    history: int = 64  # rows that a new one is compared with; a frame's objects come in a cycle
    same: float = 1e-3  # in source standard deviations, for an extractor that is not bit-exact
    stuck_after: int = 32  # repeats in a row
    wild: float = 6.0  # times the typical distance from the middle of the row's block

    copy: float = 0.2  # of the squared distance within a class; nearer rows show one object
    still: float = 0.4  # the same, in the source's tightest class, for rows that show one picture
    closest: float = 5.0  # or of so many times the distance of its closest look-alikes, if less
    still_share: float = 0.45  # of pairs of rows, which two pictures always reach and three do not
    quiet_rows: int = 256  # after so many, a row counts for 1/e in the share of quiet rows
    # A blind camera's picture lies so far off, in squared distances between typical source rows:
    unseen: float = 0.55  # from the rows that the camera showed before,
    unheard_of: float = 1.25  # or, if it has shown no others, from every source row

    window: int = 128  # rows in a test for foreign vectors, at most
    length: float = 4.0  # times beyond the source's longest row or shortest, at the least
    # Resemblance to the source is a sum of three z-scores, which chance hardly ever takes so far.
    chance: float = 6.0
    kept: float = 1 / 3  # of the source's resemblance to itself, which a camera surely keeps
    recovery: float = 1.5  # by this factor a feed must clear a line again, or it would flap
