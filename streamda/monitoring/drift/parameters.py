"""The drift detector's tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DriftParameters:
    """Lengths of time are in cells of 16 rows, and sizes are shares of the stream's variance."""

    armed: int = 10  # of a scene, before it is first tested
    shortest: int = 4  # of a scene; anything briefer is something passing by
    stride: int = 4  # between tests
    recent: int = 8  # whose class mix is compared with the earlier one
    stretch: int = 16  # of the latest, which are compared with the start of the scene

    smallest: float = 0.002  # by which a move must exceed chance
    large: float = 0.1  # what weather stays under, and a view from another camera mostly reaches

    risk: float = 1e-6  # the tail of Student's t at which the alarm line is drawn
    # When one class gives way wholly to another, the corrected mean may still move so far, since
    # no class is quite where the source has it.
    class_error: float = 0.3
    # It may move further on a camera far from the source, where the source model sees only a part
    # of a swing. These two are in units of the camera's squared distance from the source.
    shift_error: float = 16.0
    most_shift_error: float = 1.5

    scenes: int = 16  # that are remembered
    same_scene: float = 1 / 3  # a known scene is at most this far off, as a share of the move
