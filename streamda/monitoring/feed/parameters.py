"""The feed checks' tuned numbers."""

from dataclasses import dataclass

SOURCE_ROWS = 512  # that stand for the source when a stream is compared with it


@dataclass(frozen=True)
class FeedParameters:
    # Each check looks at this many of the latest rows, since a frame's objects come in a cycle.
    window: int = 64
    repeat_distance: float = 1e-3  # in standard deviations, for an extractor that is not bit-exact
    wild_distance: float = 6.0  # times the typical distance from the middle of the row's block
    copy_distance: float = 0.2  # of the squared distance within a class; nearer is the same object
    length_factor: float = 4.0  # beyond the source's longest row or shortest, a row is rescaled
    # Resemblance to the source is a sum of three z-scores, which chance hardly ever takes so far.
    chance_resemblance: float = 6.0
    kept_resemblance: float = 1 / 3  # of the source's to itself, which a camera surely keeps
    # A feed must clear a line by this factor to recover, or it would flap. A picture must clear it
    # likewise to be called blind on its distance from the source alone.
    margin: float = 1.3
