"""Tells slow drift from a passing spell, with river's Page-Hinkley test."""

import numpy as np

from streamda.arrays import Vector


def is_lasting(distances: Vector, threshold: float) -> bool:
    """Whether a stream's latest distances from the start of its scene show a lasting rise.

    The test first gets as many zeros, which is the distance at the start. river's detectors have no
    state that can be saved, so a new one reads the stored distances each time.
    """
    from river.drift import PageHinkley  # takes a second to import, and most streams never need it

    test = PageHinkley(threshold=threshold, mode="up")
    for distance in np.pad(distances, (len(distances), 0)).tolist():
        test.update(distance)
        if test.drift_detected:
            return True
    return False
