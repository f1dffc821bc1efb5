"""Four rows, with their labels as numbers and as names."""

import numpy as np

VALUES = np.float32([[0.5, -1, 3], [2, 0.25, -7], [-3, 4, 0], [1, 0, 8]])
NUMBERS = np.array([1, 0, 0, 1])
NAMES = ["busy", "free", "free", "busy"]
