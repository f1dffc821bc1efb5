"""A daemon's replies, and what the client's calls make of them."""

from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from streamda.arrays import Matrix
from streamda.inputs import Label
from streamda.wire.messages import INBOX_FULL, Refusal

_parse = msgspec.json.Decoder(dict[str, Any]).decode

T = TypeVar("T", bound=NamedTuple)


def from_fields(kind: type[T], fields: dict[str, Any], **others: Any) -> T:
    """Make a record from a reply's fields, of which it ignores the unknown ones."""
    return kind._make((fields | others)[name] for name in kind._fields)


class Reply(NamedTuple):
    header: dict[str, Any]
    payload: bytes
    refusal: Refusal | None

    @classmethod
    def read(cls, frames: list[bytes]) -> "Reply | None":
        """None unless the frames answer a numbered request, since anything may listen on a port."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, LookupError):
            header = _parse(frames[-2])
            error = None if header["ok"] else header["error"]
            if isinstance(id := header["id"], int):
                return cls(
                    header, frames[-1], error and Refusal(error["code"], error["message"], id)
                )
        return None

    def accepted(self) -> "Reply":
        """This reply, unless it is a refusal, which is raised."""
        if self.refusal:
            raise self.refusal
        return self

    @property
    def lacks_stream(self) -> bool:
        return self.refusal is not None and self.refusal.code == "unknown_stream"

    @property
    def asks_again(self) -> bool:
        return self.refusal is not None and self.refusal.message == INBOX_FULL


class _Answers(NamedTuple):
    labels: list[Label]
    confidence: list[float]
    model: int


class Prediction(_Answers):
    """For each row a label and its probability, and the version of the model that answered.

    It unpacks into those three. If they were asked for, `probabilities` has a row for each row,
    and a column for each of `classes`.
    """

    probabilities: Matrix | None = None
    classes: list[Label] | None = None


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
    id: str = ""  # `label` takes it in place of the ref, and it can mean no other row


class AuditItem(NamedTuple):
    """A row that the served model and the source model answered differently."""

    stream: str
    ref: str
    id: str  # `label` takes it in place of the ref, and it can mean no other row
    choices: tuple[Label, ...]  # the two answers, in an order that does not tell whose each is


class LabelResult(NamedTuple):
    accepted: int
    unknown_refs: list[str]  # each names no row, or could mean more than one
    unknown_classes: list[str]
    changed: float  # the share of the stream's stored rows whose answer changed


class GivenLabel(NamedTuple):
    """A label in a camera's record, with where it came from."""

    stream: str
    ref: str
    id: str
    label: Label
    time: float | None  # a Unix time; None for a label that was given to 0.2.0 or earlier
    key: str | None  # the name of the key that gave it
    origin: str  # "drawn" or "chosen" by a review, "audit", "taught" by ref, or "sent" with rows
    in_use: bool  # False after a reset or a rollback, or if it does not suit the source model


class ClassInfo(NamedTuple):
    """A class that a label may have."""

    name: Label
    labels: int  # in the cameras' records, without those that are set aside
    in_model: bool  # False for an added class, until a model that has learned it is rolled out
    earlier_names: list[Label]  # from renames and merges; a label may still be given under them


class KeptPicture(NamedTuple):
    """A row in a camera's record, under whichever extractor: it has a label, or can take one."""

    key: str  # by which `embed` names it
    ref: str
    time: float | None  # of its last label or offer
    origin: str  # as in `GivenLabel`
    labelled: bool
    label: Label | None  # None too if it is set aside, and for a camera's key
    embedded: bool  # whether it has a vector of the extractor that the stream now takes
    ref_reused: bool  # whether the camera is known to give one ref to several rows


class LabelledRows(NamedTuple):
    rows: Matrix
    labels: list[Label]
    refs: list[str]
