"""What serves a stream: an immutable map from raw rows to class probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from streamda.arrays import Matrix, State, Vector

Kind = Literal["source", "aligned", "tuned"]

_LARGEST_LOGIT = 1e30


class Network(Protocol):
    """A tuned correction, from raw rows to logits. It serves only beside an affine model."""

    @property
    def onnx(self) -> bytes: ...

    def logits(self, rows: Matrix) -> Matrix: ...


LoadNetwork = Callable[[bytes], Network]


def softmax(logits: Matrix) -> Matrix:
    """Probabilities along the last axis. scipy's would add 0.3 s to the server's start."""
    odds: Matrix = np.exp(logits - logits.max(axis=-1, keepdims=True))
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


class Prior(NamedTuple):
    """What the latest rows say of the next ones, in a stream that has runs of one class."""

    odds: Vector  # of each class in the present run, against its long-run share
    stay: float  # the chance, per row, that a run goes on
    mix: Vector  # the long-run shares
    weight: float = 0.8  # under 1, so that a row's own evidence can always win

    def after(self, rows: int) -> "Prior":
        """The same knowledge, for rows that come later by so many."""
        return self._replace(weight=self.weight * self.stay**rows)

    def follow(self, logits: Matrix, skipped: int = 0) -> "Prior":
        """The knowledge after so many rows that were not seen, and then rows with these logits."""
        # The forward filter. In float64, so few steps need no rescaling on the way.
        odds = 1 + self.stay**skipped * (self.odds.astype(np.float64) - 1)
        switch = np.float64(1 / self.stay - 1) * self.mix
        for ratio in (softmax(logits) / self.mix).astype(np.float64):
            odds = (odds + odds.dot(switch)) * ratio
        return Prior((odds / odds.dot(self.mix)).astype(np.float32), self.stay, self.mix)

    def bias(self, rows: int) -> Matrix:
        """What to add to the logits of the next rows. It fades from one row to the next."""
        weights = self.weight * self.stay ** np.arange(1, rows + 1, dtype=np.float32)[:, None]
        return np.log1p(weights * (self.odds - 1))


@dataclass(frozen=True, eq=False)
class Predictor:
    """One affine map, blended in logit space with `share` of a tuned network if there is one.

    The centre stays apart from the bias: folding it in would cancel away float32's digits on
    features with a large mean. An open stream has one more output than classes, "unknown".
    """

    version: int
    kind: Kind
    centre: Vector
    weights: Matrix
    bias: Vector
    network: Network | None = None
    share: float = 0.0

    def logits(self, rows: Matrix) -> Matrix:
        with np.errstate(over="ignore", invalid="ignore"):
            logits: Matrix = (rows - self.centre) @ self.weights + self.bias
            if self.network is not None:
                logits += self.share * (self.network.logits(rows) - logits)
        # A finite row near float32's limit overflows, and still has to get an answer.
        return np.fmin(np.fmax(logits, -_LARGEST_LOGIT), _LARGEST_LOGIT)

    def probabilities(self, rows: Matrix, prior: Prior | None = None) -> Matrix:
        logits = self.logits(rows)
        return softmax(logits if prior is None else logits + prior.bias(len(rows)))

    def state(self) -> State:
        return {**vars(self), "network": None if self.network is None else self.network.onnx}

    @classmethod
    def from_state(cls, state: State, load_network: LoadNetwork) -> "Predictor":
        network = None if state["network"] is None else load_network(state["network"])
        return cls(**{**state, "network": network})
