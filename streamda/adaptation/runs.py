"""Follows runs of one class: the row after a parked lorry is likely to show a lorry too."""

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.part import Part
from streamda.model.predictor import Prior, softmax
from streamda.model.scores import autocorrelations

RECALL = 24  # rows that the prior looks back on
LONGEST_STAY = 0.97


def class_mix(logits: Matrix) -> Vector:
    counts: Vector = softmax(logits).sum(0) + 2
    mix: Vector = counts / counts.sum()
    return mix


def mix_bias(mix: Vector) -> Vector:
    """Leans toward the classes that this camera sees, but never by more than 0.8 against any.

    Not with two classes, where it would only trade the rare one's hits for the common one's.
    """
    return 0.65 * (1 - 2 / len(mix)) * np.log(0.7 * mix * len(mix) + 0.3)


class Runs(Part):
    """A Markov chain over the class. It takes in logits without its own prior, or it would echo."""

    def __init__(self, outputs: int) -> None:
        self.stay = 0.0  # 0 while the stream shows no runs
        self.mix: Vector = np.full(outputs, 1 / outputs, np.float32)
        self.recent: Matrix = np.zeros((0, outputs), np.float32)

    def fit(self, logits: Matrix) -> None:
        """Read the length of runs from how fast the scores' autocorrelation falls off."""
        self.mix, self.recent = class_mix(logits), logits[-RECALL:].copy()
        near, *others = autocorrelations(logits, [1, 3, 4, 5, 6])
        far = sum(others) / len(others)  # 3.5 rows further than `near`, on average
        if far < 0.1 + 0.5 / len(logits) ** 0.5:
            self.stay = 0.0
        else:
            self.stay = min((far / max(near, far)) ** (1 / 3.5), LONGEST_STAY)

    def add(self, logits: Matrix) -> None:
        self.recent = np.r_[self.recent, logits[-RECALL:]][-RECALL:]

    def prior(self, latest: Matrix) -> Prior:
        """After the rows added so far and then the latest ones."""
        flat = Prior(np.ones_like(self.mix), self.stay, self.mix)
        return flat.follow(np.concatenate([self.recent, latest])[-RECALL:])
