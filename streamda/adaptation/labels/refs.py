"""Which row a ref means, when senders reuse refs and daemons lose count.

A default ref is a row's number with the suffix of a numbering, such as `512~4f09c2d7`. Users see
it without the suffix only if that numbering is the camera's own count. Every row also has an id,
such as `frame-7.jpg#9c41d2e0`, which ends in its digest and so can mean no other row.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.memory.rows import Rows
from streamda.inputs import REF_CHARACTERS, Label
from streamda.records.entries import KeptRow, Numbering, Origin, VectorKind

_ID = re.compile(r".*#([0-9a-f]{8})", re.DOTALL)

_DEFAULT_REF = re.compile(r"\d+~[0-9a-f]{8}")
UNKNOWN_ROW = -1  # It stands for a digest where a ref's last row may have been missed.


def as_kept(rows: Rows, origin: Origin, kind: VectorKind) -> list[KeptRow]:
    """Raw rows as entries that are not yet in the record."""
    return [
        KeptRow(ref=ref or f"row-{digest:08x}", digest=digest, values=x, kind=kind, origin=origin)
        for ref, digest, x in zip(rows.refs, rows.digests.tolist(), rows.values, strict=True)
    ]


def note_reuse(reused: dict[str, int], known: Iterable[str], block: Rows) -> dict[str, int]:
    """For each known ref that has come again, the digest of the last row that had it.

    That row may never reach the memory, or may leave it before the older one does.
    """
    known = set(known)
    reused = {ref: digest for ref, digest in reused.items() if ref in known}
    for ref, digest in zip(block.refs.tolist(), block.digests.tolist(), strict=True):
        if ref in known:
            reused[ref] = digest
        known.add(ref)
    return reused


def distrusted(refs: Iterable[str]) -> dict[str, int]:
    """Mark these refs as perhaps reused during a gap. A default ref is never reused."""
    return {ref: UNKNOWN_ROW for ref in refs if not _DEFAULT_REF.fullmatch(ref)}


class Refs:
    """Finds rows among those of the record and those `at_hand`, which are raw and oldest first."""

    def __init__(self, store: LabelStore, at_hand: Rows, reused: dict[str, int]) -> None:
        self._store, self._at_hand = store, at_hand
        self._suffix = store.record.plain_suffix or ""
        self._reused = {self.shown(ref): digest for ref, digest in reused.items()}
        self._places = {self.shown(ref): place for place, ref in enumerate(at_hand.refs) if ref}
        self._kept: dict[str, list[KeptRow]] = defaultdict(list)
        for row in store.view.rows:
            self._kept[self.shown(row.ref)].append(row)
        # Until the copies merged, a later numbering showed its rows under plain numbers too.
        later = tuple(each.suffix for each in store.record.all_of(Numbering)[1:] if each.suffix)
        self._contested = {
            x.ref.rpartition("~")[0] for x in store.view.rows if x.ref.endswith(later)
        }
        self._waiting = set(map(id, [*store.view.queue, *store.view.audit_queue]))

    def shown(self, ref: str) -> str:
        return ref.removesuffix(self._suffix)

    def all(self) -> list[str]:
        """The refs of all rows that can take a label."""
        return list(dict.fromkeys([*self._kept, *self._places]))

    def id_of(self, row: KeptRow) -> str:
        return f"{self.shown(row.ref)[: REF_CHARACTERS - 9]}#{row.digest:08x}"

    def name_of(self, row: KeptRow) -> str:
        """Return the row's ref if every answer for that ref would reach it, and else its id."""
        ref = self.shown(row.ref)
        meant = (self.find(ref, answer) for answer in (None, ""))
        return ref if all(x and x.digest == row.digest for x in meant) else self.id_of(row)

    def find(self, ref: str, answer: Label | None) -> KeptRow | None:
        """The row that this answer is for, or None unless that is certain."""
        if ref in self._contested:
            return None
        if ref not in self._kept and ref not in self._places:
            return self._by_id(ref)
        kept = self._kept.get(ref, [])
        offered = max(kept, key=lambda each: each.offered, default=None)
        if id(offered) in self._waiting:
            return offered
        if answer is None and (labelled := [each for each in kept if each.label is not None]):
            return labelled[-1]
        newest = self._newest(ref, kept)
        if offered and offered.offered and not (newest and newest.digest == offered.digest):
            # The same answer again is a retry. Another one may be meant for either row.
            return offered if answer == offered.label else None
        return newest

    def _newest(self, ref: str, kept: list[KeptRow]) -> KeptRow | None:
        if ref in self._reused:
            return self._with_digest(self._reused[ref], kept)
        return kept[-1] if kept else self._from_memory(self._places[ref])

    def _by_id(self, id: str) -> KeptRow | None:
        if not (parts := _ID.fullmatch(id)):
            return None
        digest = int(parts[1], 16)
        same = self._kept.get(id[:-9]) or []
        if any(each.digest == digest for each in same):
            return self._with_digest(digest, same)
        return self._with_digest(digest, self._of_any_extractor)

    @cached_property
    def _of_any_extractor(self) -> list[KeptRow]:
        return [*self._store.view.unembedded, *self._store.view.rows]

    def _with_digest(self, digest: int, kept: list[KeptRow]) -> KeptRow | None:
        if found := [each for each in kept if each.digest == digest]:
            return found[-1]
        places = (self._at_hand.digests == digest).nonzero()[0]
        return self._from_memory(int(places[-1])) if len(places) else None

    def _from_memory(self, place: int) -> KeptRow:
        return as_kept(self._at_hand[place : place + 1], "taught", self._store.kind)[0]
