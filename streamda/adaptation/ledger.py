"""A stream's model versions, and the reason for every decision about it."""

from collections import deque
from dataclasses import replace

import msgspec

from streamda.adaptation.status import Decision, DecisionKind
from streamda.arrays import State
from streamda.model.predictor import LoadNetwork, Predictor

VERSIONS = 3  # the one that serves, and those that a rollback can reach
DECISIONS = 32


class Ledger:
    def __init__(self, source: Predictor) -> None:
        self._source = source
        self._models = deque([source], maxlen=VERSIONS)
        self._last_version = 0
        self.decisions: deque[Decision] = deque(maxlen=DECISIONS)
        self.reason = "the stream is new"  # why the current model is the current one

    @property
    def current(self) -> Predictor:
        return self._models[-1]

    def note(self, row: int, kind: DecisionKind, reason: str) -> None:
        number = self.decisions[-1].number + 1 if self.decisions else 1
        self.decisions.append(Decision(number, row, self.current.version, kind, reason))

    def change(self, model: Predictor | None, row: int, kind: DecisionKind, reason: str) -> None:
        """Serve a model under a new version number, or, given None, the source model."""
        if model is not None:
            self._last_version += 1
            self._models.append(replace(model, version=self._last_version))
        elif self.current is not self._source:
            self._models.append(self._source)
        self.reason = reason
        self.note(row, kind, reason)

    def refuse_again(self, row: int, reason: str) -> None:
        """The source model stays. Only the first of a series of refusals is worth a record."""
        self.reason = reason
        if not self.decisions or self.decisions[-1].kind not in ("refuse", "fallback"):
            self.note(row, "refuse", reason)

    def roll_back(self, row: int) -> None:
        if len(self._models) < 2:
            raise ValueError("there is no earlier version to go back to; reset serves the source")
        left = self._models.pop()
        self.reason = f"an operator rolled back from version {left.version} and froze the stream"
        self.note(row, "control", self.reason)

    def state(self) -> State:
        return {
            "models": [None if m is self._source else m.state() for m in self._models],
            "last_version": self._last_version,
            "decisions": msgspec.to_builtins(list(self.decisions)),
            "reason": self.reason,
        }

    def restore(self, state: State, load_network: LoadNetwork) -> None:
        self._models.clear()
        for model in state["models"]:
            self._models.append(
                Predictor.from_state(model, load_network) if model else self._source
            )
        self._last_version, self.reason = state["last_version"], state["reason"]
        self.decisions.clear()
        self.decisions.extend(msgspec.convert(state["decisions"], list[Decision]))
