"""A tuning, or the training of a backbone, as plain data for a process or a Dask cluster."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.adaptation.settings import Setting
from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Indices, Matrix

Pixels = NDArray[np.uint8]  # pictures × height × width × 3


@dataclass(frozen=True)
class TuningSettings:
    """How a network is trained.

    rounds: rounds of training; each takes its pseudo-labels from the one before.
    threshold: the probability above which a stream's row takes its likeliest class as a label.
    adversarial: the weight of the reversed gradient of the domain loss; 0 turns it off.
    steps: gradient steps in a round.
    """

    rounds: int = 5
    threshold: float = 0.98
    adversarial: float = 0.1
    steps: int = 40

    def __post_init__(self) -> None:
        if self.rounds < 1 or self.steps < 1:
            raise ValueError("a tuning needs at least one round of at least one step")
        if not 0 < self.threshold <= 1:
            raise ValueError(f"the threshold is a probability above 0, not {self.threshold}")
        if not 0 <= self.adversarial < math.inf:
            raise ValueError(f"the adversarial weight must be 0 or more, not {self.adversarial}")


@dataclass(frozen=True)
class Job:
    """All that a trainer needs. The same job gives the same network on the same machine."""

    input: TuningInput
    settings: TuningSettings = TuningSettings()
    seed: int = 0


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
