"""The drift detector's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DriftParameters:
    """A change's size is the squared move of the mean, as a share of the stream's variance."""

    # In cells of 16 rows. A test is made this often, and anything briefer is just passing by.
    shortest_scene: int = 4
    large_size: float = 0.1  # weather stays under it, and another camera's view mostly reaches it
    risk: float = 1e-6  # the tail of Student's t at which the alarm line is drawn
    slow_threshold: float = 40.0  # of the Page-Hinkley test, on distances that are 1 at that line

    # When one class gives way wholly to another, the corrected mean may still move by this size,
    # since no class is quite where the source has it.
    class_error: float = 0.3
    # It may move further on a camera far from the source, where the source model sees only a part
    # of the swing: by this multiple of the camera's squared distance from the source.
    shift_error: float = 16.0

    known_scenes: int = 16  # that are remembered
    same_scene: float = 1 / 3  # a known scene is at most this far off, as a share of the move
