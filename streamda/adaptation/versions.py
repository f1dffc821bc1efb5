"""A stream's model versions, and the reason for every decision about it."""

from dataclasses import replace

from msgspec import Struct

from streamda.adaptation.memory.packing import Packed, pack_exactly, unpack
from streamda.adaptation.status import Decision, DecisionKind
from streamda.arrays import Vector
from streamda.model.predictor import Kind, Network, Predictor

EARLIER_VERSIONS = 2  # A rollback can go back this many versions.
DECISIONS = 32


class Version(Struct, frozen=True):
    """An adapted `Predictor`, packed to half its size."""

    version: int
    kind: Kind
    weights: Packed | None  # None for the source model's own
    bias: Vector
    network: Network | None
    share: float


class VersionsState(Struct, frozen=True):
    models: tuple[Version | None, ...] = (None,)  # The last one serves. None is the source model.
    label_stamps: tuple[int, ...] = (0,)  # one for each model
    last_version: int = 0
    frozen: bool = False
    reason: str = "the stream is new"
    decisions: tuple[Decision, ...] = ()


class Versions:
    """The model that serves a stream, with `reason`, and the models before it.

    While `frozen`, no other model takes its place. `label_stamp` is the stamp of the last label
    that it could use. Each method takes the number of the row at which its decision is recorded.
    """

    def __init__(self, source: Predictor, state: VersionsState = VersionsState()) -> None:
        self._source, self._last_version = source, state.last_version
        self.frozen, self.reason, self.decisions = state.frozen, state.reason, state.decisions
        self._earlier = list(zip(state.models, state.label_stamps, strict=True))
        self._serve_last()

    def state(self) -> VersionsState:
        models, stamps = zip(*self._earlier, self._packed(), strict=True)
        return VersionsState(
            models, stamps, self._last_version, self.frozen, self.reason, self.decisions
        )

    @property
    def adapted(self) -> bool:
        return self.current is not self._source

    def note(self, row: int, kind: DecisionKind, reason: str) -> None:
        number = self.decisions[-1].number + 1 if self.decisions else 1
        decision = Decision(number, row, self.current.version, kind, reason)
        self.decisions = (*self.decisions, decision)[-DECISIONS:]

    def serve(
        self, row: int, kind: DecisionKind, reason: str, model: Predictor | None, label_stamp: int
    ) -> None:
        """Serve a model under a new version number, or, given None, the source model."""
        if self.frozen:
            self.note(row, kind, f"{reason}; the stream stays frozen")
            return
        if model or self.adapted:
            self._earlier = [*self._earlier, self._packed()][-EARLIER_VERSIONS:]
            self._last_version += model is not None
            self.current = replace(model, version=self._last_version) if model else self._source
            self.label_stamp = label_stamp
        self.reason = reason
        self.note(row, kind, reason)

    def roll_back(self, row: int) -> None:
        if not self._earlier:
            raise ValueError("there is no earlier version to go back to; reset serves the source")
        left, self.frozen = self.current.version, True
        self._serve_last()
        self.reason = f"an operator rolled back from version {left} and froze the stream"
        self.note(row, "control", self.reason)

    def continue_from(self, other: "Versions") -> None:
        """Go on with the numbering and the decisions of the stream under another source model."""
        self._last_version, self.decisions = other._last_version, other.decisions

    def started_after(self, other: "Versions") -> "Versions":
        """Return new versions, whose first rollback sets aside the same labels as `other`'s."""
        stamp = other._earlier[-1][1] if other._earlier else other.label_stamp
        new = Versions(self._source, VersionsState(label_stamps=(stamp,)))
        new.continue_from(other)
        return new

    def _packed(self) -> tuple[Version | None, int]:
        if not self.adapted:
            return None, self.label_stamp
        now = self.current
        weights = None if now.weights is self._source.weights else pack_exactly(now.weights)
        version = Version(now.version, now.kind, weights, now.bias, now.network, now.share)
        return version, self.label_stamp

    def _serve_last(self) -> None:
        last, self.label_stamp = self._earlier.pop()
        self.current = source = self._source
        if last:
            weights = unpack(last.weights) if last.weights else source.weights
            self.current = Predictor(
                last.version, last.kind, source.centre, weights, last.bias, last.network, last.share
            )
