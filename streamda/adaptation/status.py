"""What a stream says about itself, as plain data."""

from typing import Literal

from msgspec import Struct

from streamda.gain import CameraAudit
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


class Counts(Struct):
    """A stream's counters, which never go down."""

    rows: int = 0  # received, including those that wait to fill a block
    rows_learned: int = 0
    rows_sampled_out: int = 0  # left out of the basis, as near-copies or in a settled scene
    rows_ignored: int = 0  # repeated, wild or foreign, or sent while frozen
    rows_compared: int = 0  # usable rows, whose answers were compared with the source model's
    rows_changed: int = 0  # those of them that were answered differently
    refreshes: int = 0  # alignments fitted
    fallbacks: int = 0  # returns to the source model
    promotions: int = 0  # tuned models that passed the guard
    refusals: int = 0  # tuned models that did not pass it
    drift_events: int = 0  # changes to a scene not seen before
    scene: int = 0  # a number that rises whenever tuned models are dropped


class Status(Counts, frozen=True, kw_only=True):  # type: ignore[misc]  # msgspec allows it
    """One stream at one moment, with its counters. A figure that is not known yet is None."""

    serving: Kind
    version: int  # the number of the model that serves, which is 0 for the source model
    reason: str  # why that one serves
    held_back: str | None  # why the alignment is not being refreshed
    feed: Feed  # A foreign feed teaches nothing, and a stuck or blind one only its labels.
    frozen: bool  # whether an operator has paused learning
    observe_only: bool  # whether the source model answers, whatever is learned

    settled: bool  # whether refits change so little that they are rare, and rows may be sampled
    dims: int  # axes of the stream that the last fit used
    max_dims: int  # axes that the eigengap rule permits; only the method "sa" keeps to them
    bound: float | None  # the deviation bound at `max_dims`, to compare with gamma
    influence: float  # the adapted model's weight in the served logits, from 0 to 1

    health: float | None  # 0 to 1, to rank cameras by, and not accuracy; 0 unless the feed is "ok"
    confidence: float | None  # the mean confidence of recent answers
    class_shares: dict[str, float]  # the five commonest classes of those answers, the largest first

    tdas: float | None = None  # target density around source; the source's own rows have 1
    tdas_unaligned: float | None = None  # the same figure before alignment
    hdh: float | None = None  # how well corrected rows can be told from the source's, 0.5 to 1
    angle: float | None = None  # between the two subspaces, in radians

    drift_score: float  # reaches 1 at a change of scene
    mix_shift: float  # from 0 to 1, how far the mix of classes has changed lately

    agreement: float | None  # the share of recent rows that both models answered alike
    labelled_rows: int  # labels received since the last reset
    labels: int  # labels held now
    labels_set_aside: int  # those of them that were reset or rolled back, or are of a removed class
    labels_unembedded: int  # further labels, which lack a vector of this model's extractor
    to_review: int  # rows that were offered, and wait for an answer
    accuracy: float | None = None  # of the served model, on random rows before it learned them
    accuracy_low: float | None = None  # its 90% interval
    accuracy_high: float | None = None
    frozen_accuracy: float | None = None  # of the source model, on the same rows
    adapted_accuracy: float | None = None  # of the adapted model, even if it is only observed

    gain: float | None  # the accuracy of the audited answers, less that of the source model
    gain_low: float | None  # its 90% interval
    gain_high: float | None
    audit_labels: int  # labels on which the gain rests
    audit_loss: bool  # whether those labels show a loss, which keeps the source model serving
    to_audit: int  # changed answers that an audit can still offer
    audit: CameraAudit  # what `streamda.gain` needs to pool the cameras of a fleet

    in_shadow: bool  # whether a tuned model waits for the guard's verdict

    decisions: tuple[Decision, ...]  # the latest, oldest first
