"""What a stream says about itself, as plain data."""

from typing import Literal

from msgspec import Struct

from streamda.model.predictor import Kind
from streamda.monitoring.feed.checks import Feed

DecisionKind = Literal["refresh", "promote", "refuse", "fallback", "scene", "feed", "control"]


class Decision(Struct, frozen=True):
    """Something that the adapter decided, and the model version that served afterwards."""

    number: int
    row: int
    version: int
    kind: DecisionKind
    reason: str


class Status(Struct, frozen=True, kw_only=True):
    """One stream at one moment. A figure that is not known yet is None."""

    serving: Kind
    version: int
    reason: str
    held_back: str | None  # why the alignment is not being refreshed
    feed: Feed
    frozen: bool
    observe_only: bool

    rows: int
    rows_learned: int
    rows_ignored: int  # repeated, wild or foreign, or sent while frozen

    dims: int
    max_dims: int
    bound: float | None  # the deviation bound at `dims`, to compare with gamma
    refreshes: int
    influence: float  # the adapted model's share of the logits
    fallbacks: int

    tdas: float | None
    tdas_unaligned: float | None
    hdh: float | None
    angle: float | None  # between the two subspaces, in radians

    drift_score: float
    drift_events: int
    mix_shift: float
    scene: int

    agreement: float | None  # of the adapted model with the frozen one, on recent rows
    labelled_rows: int
    accuracy: float | None  # on recent labelled rows, each scored before it was learned from
    frozen_accuracy: float | None

    in_shadow: bool  # whether a tuned model waits for the guard's verdict
    promotions: int
    refusals: int

    decisions: tuple[Decision, ...]
