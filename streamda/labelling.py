"""What the calls about labels return, in an `Adapter` and in a `Client` alike.

An adapter does not know its stream's name, so `stream` is empty in its results.
"""

from typing import NamedTuple

from streamda.arrays import Matrix
from streamda.inputs import Label


class ReviewItem(NamedTuple):
    """A row that is worth a label, with the answer that it gets now."""

    stream: str
    ref: str
    label: Label
    confidence: float
    worth: float  # the share of its stream's doubt that a label would remove
    id: str = ""  # `label` takes it in place of the ref, and it can mean no other row


class AuditItem(NamedTuple):
    """A row that the served model and the source model answered differently."""

    stream: str
    ref: str
    id: str
    choices: tuple[Label, ...]  # the two answers, in an order that does not tell whose each is


class LabelResult(NamedTuple):
    accepted: int
    unknown_refs: list[str]  # Each names no row, or could mean more than one.
    unknown_classes: list[str]
    changed: float = 0.0  # the share of the stream's stored rows whose answer changed


class GivenLabel(NamedTuple):
    """A label in a camera's record, with where it came from."""

    stream: str
    ref: str
    id: str
    label: Label
    time: float | None  # a Unix time; None for an `Adapter` and for labels given to 0.2.0
    key: str | None  # the name of the key that gave it
    origin: str  # "drawn" or "chosen" by a review, "audit", "taught" by ref, or "sent" with rows
    in_use: bool  # False after a reset or a rollback, or if it does not suit the source model


class LabelledRows(NamedTuple):
    rows: Matrix  # raw
    labels: list[Label]
    refs: list[str]
