"""Names for the plain data that the layers hand to each other."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.floating[Any]]
Vector: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

# What a checkpoint holds: a tree of dicts and lists whose leaves are arrays, bytes or JSON scalars.
State: TypeAlias = dict[str, Any]
