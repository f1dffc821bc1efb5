"""One tuning as plain data."""

import math
from dataclasses import dataclass

from streamda.adaptation.tuning_input import TuningInput


@dataclass(frozen=True)
class TuningSettings:
    """How a network is trained.

    rounds: rounds of training; each takes its pseudo-labels from the one before.
    threshold: the probability above which a stream's row counts as of its likeliest class alone.
    adversarial: the weight of the reversed gradient of the domain loss; 0 turns it off.
    neighbours: the weight of agreeing with a row's neighbours in the stream; 0 turns it off.
    steps: gradient steps in a round.
    """

    rounds: int = 5
    threshold: float = 0.98
    adversarial: float = 0.1
    neighbours: float = 1.0
    steps: int = 10

    def __post_init__(self) -> None:
        if self.rounds < 1 or self.steps < 1:
            raise ValueError("a tuning needs at least one round of at least one step")
        if not 0 < self.threshold <= 1:
            raise ValueError(f"the threshold is a probability above 0, not {self.threshold}")
        for name, weight in (("adversarial", self.adversarial), ("neighbours'", self.neighbours)):
            if not 0 <= weight < math.inf:
                raise ValueError(f"the {name} weight is a finite number from 0 up, not {weight}")


@dataclass(frozen=True)
class Job:
    """All that a trainer needs. The same job gives the same network on the same machine."""

    input: TuningInput
    settings: TuningSettings = TuningSettings()
    seed: int = 0
