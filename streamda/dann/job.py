"""What a trainer is given, as plain data for another process or a Dask cluster."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.adaptation.settings import Setting
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix

Pixels = NDArray[np.uint8]  # pictures × height × width × 3


@dataclass(frozen=True)
class TuningSettings:
    """How a network is trained. The defaults are those for a stream's vectors."""

    rounds: int = 5  # Each round takes its pseudo-labels from the one before.
    threshold: float = 0.98  # the probability above which a row's likeliest class is its label
    adversarial: float = 0.1  # the weight of the domain loss's reversed gradient; 0 turns it off
    steps: int = 40  # gradient steps in a round
    batch: int = 64  # source rows in a step, which as many target rows join
    learning_rate: float = 1e-2  # Adam's peak rate for the feature network
    head_learning_rate: float = 1e-2  # the same for the classifier and the domain head


class Examples(NamedTuple):
    """The rows of the source and of the cameras, on which a network is trained."""

    inputs: NDArray[Any]  # whatever the feature network takes, one for each row
    labels: Indices  # the number of one of the classifier's outputs, or −1 for no label
    domains: Indices  # 0 for the source, whose rows all have labels; cameras count up from 1
    setting: Setting = "closed"  # If it is open, the classifier's last output means "unknown".


@dataclass(frozen=True)
class Job:
    """One tuning of a stream. The same job gives the same network on the same machine."""

    input: TuningInput
    settings: TuningSettings = TuningSettings()
    seed: int = 0


class BackboneJob(NamedTuple):
    """One training of a backbone, whose examples' inputs are `Pixels`."""

    graph: bytes  # ONNX, from pictures × 3 × height × width floats to vectors or maps
    statistics: Matrix  # the channels' means and deviations, for pixels from 0 to 1
    examples: Examples
    steps: int
    int8: bool  # whether to quantise the result if that costs little; it cannot be trained again
    seed: int
