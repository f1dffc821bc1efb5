"""Made-up cameras for the tuning tests."""

import numpy as np

from harness.synthetic import World


def shifted(world, rows, rng, mix=None):
    """The world through a camera that adds an offset."""
    features, labels = world.draw(rows, rng, mix)
    offset = np.random.default_rng(7).normal(scale=0.3, size=world.width)
    return features + offset.astype(np.float32), labels


def clumps(rows, rng):
    """Four classes that each come in eight looks, more than one plane a class can tell apart."""
    features, looks = World(width=24, classes=32, separation=5).draw(rows, rng)
    return features, looks % 4
