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
    known = kind._field_defaults | fields | others
    return kind._make(known[name] for name in kind._fields)


class Reply(NamedTuple):
    """A daemon's reply, with its refusal if it is an error."""

    header: dict[str, Any]
    payload: bytes
    refusal: Refusal | None

    @classmethod
    def read(cls, frames: list[bytes]) -> "Reply | None":
        """Parse a reply. Return None for other frames, since any program may listen on a port."""
        with suppress(msgspec.DecodeError, UnicodeDecodeError, LookupError, TypeError):
            header = _parse(frames[-2])
            error = None if header["ok"] else header["error"]
            if error and error["code"] == "bad_op":
                error["message"] += ". If the daemon is older than this client, upgrade it first"
            refusal = error and Refusal(error["code"], error["message"], header["id"])
            if isinstance(header["id"], int):
                return cls(header, frames[-1], refusal)
        return None

    def accepted(self) -> "Reply":
        """Return this reply, or raise its refusal."""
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
