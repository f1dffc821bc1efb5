"""A stream's model versions, and the reason for every decision about it."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from streamda.adaptation.memory.packing import Packed, pack_exactly, unpack
from streamda.adaptation.status import Decision, DecisionKind
from streamda.arrays import Vector
from streamda.model.predictor import Kind, LoadNetwork, Network, Predictor

VERSIONS = 3  # the one that serves, and those that a rollback can reach
DECISIONS = 32


class PredictorState(Struct, frozen=True):
    version: int
    kind: Kind
    weights: Packed | None  # None for the source model's own
    bias: Vector
    network: bytes | None  # ONNX
    share: float


class VersionsState(Struct, frozen=True):
    models: tuple[PredictorState | None, ...]  # the last one serves; None is the source model
    last_version: int
    frozen: bool
    reason: str
    decisions: tuple[Decision, ...]
    label_stamps: tuple[int, ...]  # for each model, the stamp of the last label that it could use


class _Shelved(NamedTuple):
    """A version that does not serve, at half the size. The state of the source model is None."""

    state: PredictorState | None
    network: Network | None
    label_stamp: int


class Versions:
    """`reason` says why the current model serves. While `frozen`, no other takes its place.

    Each method takes the number of the row at which its decision is recorded. `label_stamp` is
    the stamp of the last label that the current model could use.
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
        if model is not None:
            self._last_version += 1
            self._succeed(replace(model, version=self._last_version), label_stamp)
        elif self.adapted:
            self._succeed(self._source, label_stamp)
        self.reason = reason
        self.note(row, kind, reason)

    def _succeed(self, model: Predictor, label_stamp: int) -> None:
        self._earlier.append(self._shelved())
        self.current, self.label_stamp = model, label_stamp

    def _shelved(self) -> _Shelved:
        state = _stored(self.current, self._source) if self.adapted else None
        return _Shelved(state, self.current.network, self.label_stamp)

    def _unshelve(self, shelved: _Shelved) -> None:
        state, network, self.label_stamp = shelved
        self.current = self._source if state is None else _loaded(state, self._source, network)

    def keep_source(self, row: int, kind: DecisionKind, reason: str) -> None:
        """It serves already, for a new reason. Of a series of refusals, the first is recorded."""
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
        """Empty versions, whose first rollback sets aside the labels that the other's would."""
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
        models = [
            _Shelved(each, load_network(each.network) if each and each.network else None, stamp)
            for each, stamp in zip(state.models, state.label_stamps, strict=True)
        ]
        self._earlier = deque(models[:-1], VERSIONS - 1)
        self._unshelve(models[-1])
        self._decisions = deque(state.decisions, DECISIONS)
        self._last_version = state.last_version
        self.frozen, self.reason = state.frozen, state.reason


def _stored(model: Predictor, source: Predictor) -> PredictorState:
    onnx = None if model.network is None else model.network.onnx
    weights = None if model.weights is source.weights else pack_exactly(model.weights)
    return PredictorState(model.version, model.kind, weights, model.bias, onnx, model.share)


def _loaded(state: PredictorState, source: Predictor, network: Network | None) -> Predictor:
    weights = unpack(state.weights) if state.weights else source.weights
    return Predictor(
        state.version, state.kind, source.centre, weights, state.bias, network, state.share
    )
