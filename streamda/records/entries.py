"""The entries of a camera's record. They are stored, so a new field needs a default."""

import zlib
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from streamda.arrays import Vector
from streamda.inputs import Label

# A review offers a row because it was "chosen" for its worth or "drawn" at random. An "audit" draws
# among the changed answers. A person can also name a row ("taught"), and a camera can send a label
# with its traffic ("sent").
Origin = Literal["chosen", "drawn", "audit", "taught", "sent"]
Fact = Literal[
    "resume",
    "reset",  # Earlier labels are kept, but are out of use.
    "loss overruled",  # An operator let the stream adapt again, although an audit showed a loss.
    "count lost",  # Rows may have gone uncounted, as in a crash, so no later ref is a plain number.
    "refs reused",  # One ref was given to two rows, so after a gap no older ref can be trusted.
]


class VectorKind(Struct, frozen=True, array_like=True):
    """What is known of the extractor that made some vectors."""

    width: int
    extractor: str | None
    columns: int | None  # a checksum of the columns' names

    @classmethod
    def of(cls, width: int, extractor: str | None, columns: Sequence[str] | None) -> "VectorKind":
        checksum = None if columns is None else zlib.crc32("\0".join(columns).encode())
        return cls(width, extractor, checksum)

    def matches(self, other: "VectorKind") -> bool:
        """Return whether nothing shows that the two kinds come from different extractors."""
        marks = (self.extractor, other.extractor), (self.columns, other.columns)
        return self.width == other.width and all(None in x or x[0] == x[1] for x in marks)


class Embedding(Struct, frozen=True, array_like=True):
    """One extractor's vector for a picture."""

    kind: VectorKind
    values: Vector


class Draw(Struct, frozen=True, array_like=True):
    """An audit drew a row, at random among those that the two models answered differently."""

    round: int  # the stamp at which its round began
    compared: int  # the rows that the round covers
    changed: int  # those of them that the two models answered differently
    lot: float  # its place in the round's random order
    served: Label  # the two answers, from when the row came
    source: Label
    number: int = 0  # of the fleet's audit that asked for it


class BaseEntry(Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    """One fact about a camera. A record holds the entry of the highest rank for each subject.

    `stamp` orders the entries. It is the time in microseconds, but it never goes back within one
    copy, even if the clock does. `time` is the Unix time as the clock showed it, and `key` is the
    name of the key file with which the entry was made.
    """

    stamp: int = 0
    time: float | None = None
    key: str | None = None

    @property
    def subject(self) -> str:
        return type(self).__name__

    @property
    def rank(self) -> tuple[int, ...]:
        return (self.stamp,)


class KeptRow(BaseEntry, frozen=True, kw_only=True):
    """A raw row that has a label, had one, or was offered for one.

    A withdrawn label stays as an entry, so that an older copy cannot bring the label back.
    A row whose picture was embedded again stays one entry, so its label holds under every backbone.
    """

    ref: str
    digest: int  # the checksum of the row as it was sent
    values: Vector  # empty once a label has been withdrawn for long
    kind: VectorKind  # of the row as it was sent
    origin: Origin
    label: Label | None = None
    answered: bool = False  # whether it has, or ever had, a label
    set_aside: bool = False  # an offer that was skipped, or a label that was rolled back
    offered: int = 0  # the stamp of its offer, if a review offered it
    worth: float = 0.0
    embeddings: tuple[Embedding, ...] = ()  # if there are any, they replace `kind` and `values`
    embedded: int = 0  # how often its picture was embedded again
    draws: tuple[Draw, ...] = ()  # more than one if the camera sent this very row again

    @property
    def vectors(self) -> tuple[Embedding, ...]:
        """The row under each extractor, beginning with the one that it was sent for."""
        return self.embeddings or (Embedding(self.kind, self.values),)

    @property
    def subject(self) -> str:
        kind = self.kind
        return f"{kind.width} {kind.extractor!r} {kind.columns} {self.digest} {self.ref}"

    @property
    def rank(self) -> tuple[int, ...]:
        """An offer never replaces an answer, and setting a label aside keeps the label's stamp."""
        changes = self.set_aside, not len(self.values), self.embedded, len(self.draws)
        return self.answered, self.stamp, *changes


class Freeze(BaseEntry, frozen=True, kw_only=True):
    """An operator froze the stream, or rolled it back. It counts until a later resume."""

    rollback: bool = False
    to_source: bool = False  # the rollback ended on the source model, so no model may be adapted

    @property
    def subject(self) -> str:
        return f"Freeze {self.stamp}"


class Noted(BaseEntry, frozen=True):
    """The latest time that a fact was noted."""

    fact: Fact

    @property
    def subject(self) -> str:
        return self.fact


class Numbering(BaseEntry, frozen=True, kw_only=True):
    """A daemon began to number the camera's rows from 0, with this suffix on each default ref."""

    suffix: str
    source: str  # the fingerprint of the source model that the stream began with

    @property
    def subject(self) -> str:
        return f"Numbering {self.suffix}"


class NamedExtractor(BaseEntry, frozen=True, kw_only=True):
    """A model that names its extractor took over from one that did not, and so named its rows."""

    kind: VectorKind


Entry = KeptRow | Freeze | Noted | Numbering | NamedExtractor
