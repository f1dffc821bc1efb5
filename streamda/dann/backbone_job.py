"""The training of one backbone as plain data, for this process or for a Dask cluster."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix

Pixels = NDArray[np.uint8]  # pictures × height × width × 3


class BackboneJob(NamedTuple):
    graph: bytes  # ONNX, from pictures × 3 × height × width floats to vectors or maps
    statistics: Matrix  # the channels' means and deviations, for pixels from 0 to 1
    pixels: Pixels
    labels: Indices  # this and `domains` are as in `streamda.dann.loop.Examples`
    domains: Indices
    steps: int
    int8: bool  # whether to quantise the result if that costs little; it cannot be trained again
    seed: int
    setting: Setting = "closed"
