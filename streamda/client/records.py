"""What the client's calls return."""

from typing import NamedTuple

from streamda.arrays import Matrix
from streamda.inputs import Label


class Prediction(NamedTuple):
    """For each row a label and its probability, and the version of the model that answered."""

    labels: list[Label]
    confidence: list[float]
    model: int


class Export(NamedTuple):
    """A stream's model as a file. Its version is `model`."""

    model: int
    kind: str
    content: bytes


class ReviewItem(NamedTuple):
    """A row that is worth a label, with the answer that it gets now."""

    stream: str
    ref: str
    label: Label
    confidence: float
    worth: float


class LabelResult(NamedTuple):
    accepted: int
    unknown_refs: list[str]
    unknown_classes: list[str]
    changed: float  # the share of the stream's stored rows whose answer changed


class LabelledRows(NamedTuple):
    rows: Matrix
    labels: list[Label]
    refs: list[str]
