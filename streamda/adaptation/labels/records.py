"""What the adapter's calls about labels return, as plain data."""

from typing import NamedTuple

from msgspec import Struct

from streamda.arrays import Matrix
from streamda.inputs import Label


class ReviewItem(Struct, frozen=True):
    """A row that is worth a label, with the answer that it gets now."""

    ref: str
    label: Label
    confidence: float
    worth: float  # the share of its stream's doubt that a label would remove


class LabelResult(Struct, frozen=True):
    accepted: int
    unknown_refs: list[str]
    unknown_classes: list[str]
    changed: float = 0.0  # the share of the stream's stored rows whose answer changed


class LabelledRows(NamedTuple):
    rows: Matrix  # raw
    labels: list[Label]
    refs: list[str]
