"""What the adapter's calls about labels return, as plain data."""

from typing import NamedTuple

from msgspec import Struct

from streamda.arrays import Matrix
from streamda.inputs import Label
from streamda.records.entries import Origin


class ReviewItem(Struct, frozen=True):
    """A row that is worth a label, with the answer that it gets now."""

    ref: str
    label: Label
    confidence: float
    worth: float  # the share of its stream's doubt that a label would remove
    id: str  # `label` takes it in place of the ref, and it can mean no other row


class AuditItem(Struct, frozen=True):
    """A row that the served model and the source model answered differently."""

    ref: str
    id: str
    choices: tuple[Label, ...]  # the two answers, in an order that does not tell whose each is


class LabelResult(Struct, frozen=True):
    accepted: int
    unknown_refs: list[str]  # Each names no row, or could mean more than one.
    unknown_classes: list[str]
    changed: float = 0.0  # the share of the stream's stored rows whose answer changed


class GivenLabel(Struct, frozen=True):
    """A label in a camera's record, with where it came from."""

    ref: str
    id: str
    label: Label
    time: float | None  # a Unix time; None for an `Adapter` and for labels given to 0.2.0
    key: str | None  # the name of the key that gave it
    origin: Origin  # "drawn" if its row was drawn at random
    in_use: bool  # False after a reset or a rollback, or if it does not suit the source model


class LabelledRows(NamedTuple):
    rows: Matrix  # raw
    labels: list[Label]
    refs: list[str]
