"""A stream's model versions, and the reason for every decision about it."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from streamda.adaptation.memory.packing import Packed, pack_exactly, unpack
from streamda.adaptation.status import Decision, DecisionKind
from streamda.arrays import Vector
from streamda.model.predictor import Kind, LoadNetwork, Network, Predictor

VERSIONS = 3  # One serves, and a rollback can reach the others.
DECISIONS = 32


class PredictorState(Struct, frozen=True):
    version: int
    kind: Kind
    weights: Packed | None  # None for the source model's own
    bias: Vector
    network: bytes | None  # ONNX
    share: float


class VersionsState(Struct, frozen=True):
    models: tuple[PredictorState | None, ...]  # The last one serves. None is the source model.
    last_version: int
    frozen: bool
    reason: str
    decisions: tuple[Decision, ...]
    label_stamps: tuple[int, ...]  # for each model, the stamp of the last label that it could use


class _Shelved(NamedTuple):
    """An earlier version, packed to half its size. The source model has None as its state."""

    state: PredictorState | None
    network: Network | None
    label_stamp: int


class Versions:
    """The model that serves a stream, with `reason`, and the models before it.

    While `frozen`, no other model takes its place. `label_stamp` is the stamp of the last label
    that it could use. Each method takes the number of the row at which its decision is recorded.
    """

    def __init__(self, source: Predictor) -> None:
        self._source = self.current = source
        self._earlier: deque[_Shelved] = deque(maxlen=VERSIONS - 1)
        self._last_version = self.label_stamp = 0
        self._decisions: deque[Decision] = deque(maxlen=DECISIONS)
        self.frozen = False
        self.reason = "the stream is new"

    @property
    def adapted(self) -> bool:
        return self.current is not self._source

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(self._decisions)

    def note(self, row: int, kind: DecisionKind, reason: str) -> None:
        number = self._decisions[-1].number + 1 if self._decisions else 1
        self._decisions.append(Decision(number, row, self.current.version, kind, reason))

    def serve(
        self, row: int, kind: DecisionKind, reason: str, model: Predictor | None, label_stamp: int
    ) -> None:
        """Serve a model under a new version number, or, given None, the source model."""
        if self.frozen:
            self.note(row, kind, f"{reason}; the stream stays frozen")
            return
        if model or self.adapted:
            self._earlier.append(self._shelved())
            self._last_version += model is not None
            self.current = replace(model, version=self._last_version) if model else self._source
            self.label_stamp = label_stamp
        self.reason = reason
        self.note(row, kind, reason)

    def _shelved(self) -> _Shelved:
        model, state = self.current, None
        if self.adapted:
            onnx = model.network.onnx if model.network else None
            weights = None if model.weights is self._source.weights else pack_exactly(model.weights)
            state = PredictorState(
                model.version, model.kind, weights, model.bias, onnx, model.share
            )
        return _Shelved(state, model.network, self.label_stamp)

    def _unshelve(self, shelved: _Shelved) -> None:
        state, network, self.label_stamp = shelved
        self.current = source = self._source
        if state:
            weights = unpack(state.weights) if state.weights else source.weights
            self.current = Predictor(
                state.version, state.kind, source.centre, weights, state.bias, network, state.share
            )

    def keep_source(self, row: int, kind: DecisionKind, reason: str) -> None:
        """Give a new reason why the source model serves. Repeated refusals are recorded once."""
        self.reason = reason
        last = self._decisions[-1].kind if self._decisions else None
        if kind != "refuse" or last not in ("refuse", "fallback"):
            self.note(row, kind, reason)

    def roll_back(self, row: int) -> None:
        if not self._earlier:
            raise ValueError("there is no earlier version to go back to; reset serves the source")
        left, self.frozen = self.current, True
        self._unshelve(self._earlier.pop())
        self.reason = f"an operator rolled back from version {left.version} and froze the stream"
        self.note(row, "control", self.reason)

    def continue_from(self, other: "Versions") -> None:
        """Go on with the numbering and the decisions of the stream under another source model."""
        self._last_version, self._decisions = other._last_version, other._decisions.copy()

    def started_after(self, other: "Versions") -> "Versions":
        """A new list of versions, whose first rollback sets aside the same labels as `other`."""
        new = Versions(self._source)
        new.continue_from(other)
        new.label_stamp = other._earlier[-1].label_stamp if other._earlier else other.label_stamp
        return new

    def state(self) -> VersionsState:
        models, _, stamps = zip(*self._earlier, self._shelved(), strict=True)
        return VersionsState(
            models, self._last_version, self.frozen, self.reason, self.decisions, stamps
        )

    def restore(self, state: VersionsState, load_network: LoadNetwork) -> None:
        *earlier, current = (
            _Shelved(each, load_network(each.network) if each and each.network else None, stamp)
            for each, stamp in zip(state.models, state.label_stamps, strict=True)
        )
        self._earlier = deque(earlier, VERSIONS - 1)
        self._unshelve(current)
        self._decisions = deque(state.decisions, DECISIONS)
        self._last_version = state.last_version
        self.frozen, self.reason = state.frozen, state.reason
