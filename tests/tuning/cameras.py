"""Made-up cameras for the tuning tests."""

import numpy as np


def shifted(world, rows, rng, mix=None):
    """The world through a camera that adds an offset."""
    features, labels = world.draw(rows, rng, mix)
    offset = np.random.default_rng(7).normal(scale=0.3, size=world.width)
    return features + offset.astype(np.float32), labels
