"""Finds the row that a ref means, when senders reuse refs and daemons lose count.

A default ref is a row's number with the suffix of a numbering, such as `512~4f09c2d7`. Users see
it without the suffix only if that numbering is the camera's own count. Every row also has an id,
such as `frame-7.jpg#9c41d2e0`, which ends in its digest and so can mean no other row.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

from streamda.adaptation.labels.store import LabelStore
from streamda.adaptation.memory.rows import Rows
from streamda.inputs import REF_CHARACTERS, Label
from streamda.records.entries import KeptRow

_ID = re.compile(r"(.*)#([0-9a-f]{8})", re.DOTALL)
_DEFAULT_REF = re.compile(r"\d+~[0-9a-f]{8}")
UNKNOWN_ROW = -1  # It stands for a digest where a ref's last row may have been missed.

Digests = dict[str, int]  # by ref


def note_reuse(reused: Digests, rows: Iterable[tuple[str, int]], block: Rows) -> Digests:
    """Return the digest of the last row of each ref that has named more than one row.

    `rows` are the refs and digests that the stream knew before this block. A ref's last row
    may never reach the memory, or may leave it before an older one does.
    """
    known = dict(rows)
    reused = {ref: digest for ref, digest in reused.items() if ref in known}
    for ref, digest in zip(block.refs.tolist(), block.digests.tolist(), strict=True):
        if ref and (known.setdefault(ref, digest) != digest or ref in reused):
            reused[ref] = digest
    return reused


def distrusted(refs: Iterable[str]) -> Digests:
    """Mark these refs as perhaps reused during a gap. A default ref is never reused."""
    return {ref: UNKNOWN_ROW for ref in refs if not _DEFAULT_REF.fullmatch(ref)}


class Refs:
    """Finds rows among those of the record and those `at_hand`, which are raw and oldest first."""

    def __init__(self, store: LabelStore, at_hand: Rows, reused: Digests) -> None:
        self._store, self._at_hand, view = store, at_hand, store.view
        self._suffix = next((each.suffix for each in store.record.numberings), "")
        self.reused = {self.shown(ref): digest for ref, digest in reused.items()}
        self._places = {self.shown(ref): place for place, ref in enumerate(at_hand.refs) if ref}
        self._by_digest = {each.digest: each for each in (*view.unembedded, *view.rows)}
        self._kept: dict[str, list[KeptRow]] = defaultdict(list)
        for row in view.rows:
            self._kept[self.shown(row.ref)].append(row)
        # Until the copies merged, a later numbering showed its rows under plain numbers too.
        later = tuple(each.suffix for each in store.record.numberings[1:] if each.suffix)
        self._contested = {x.ref.rpartition("~")[0] for x in view.rows if x.ref.endswith(later)}
        self._waiting = set(map(id, [*view.queue, *view.audit_queue]))

    def shown(self, ref: str) -> str:
        return ref.removesuffix(self._suffix)

    def all(self) -> list[str]:
        """Return the refs of all rows that can take a label."""
        return list(self._kept | self._places)

    def id_of(self, row: KeptRow) -> str:
        return f"{self.shown(row.ref)[: REF_CHARACTERS - 9]}#{row.digest:08x}"

    def reaches(self, row: KeptRow) -> bool:
        """Return whether every answer for a row's ref would go to that row."""
        meant = (self.find(self.shown(row.ref), answer) for answer in (None, ""))
        return all(each and each.digest == row.digest for each in meant)

    def name_of(self, row: KeptRow) -> str:
        return self.shown(row.ref) if self.reaches(row) else self.id_of(row)

    def find(self, ref: str, answer: Label | None) -> KeptRow | None:
        """Return the row that this answer is for, or None unless that is certain."""
        if ref in self._contested:
            return None
        if ref not in self._kept and ref not in self._places:
            parts = _ID.fullmatch(ref)
            return self._with_digest(parts[1], int(parts[2], 16)) if parts else None
        kept = self._kept.get(ref, [])
        offered = max(kept, key=lambda each: each.offered, default=None)
        if id(offered) in self._waiting:
            return offered
        if answer is None and (labelled := [each for each in kept if each.label is not None]):
            return labelled[-1]
        if ref in self.reused:
            newest = self._with_digest(ref, self.reused[ref])
        else:
            newest = kept[-1] if kept else self._from_memory(self._places[ref])
        if offered and offered.offered and not (newest and newest.digest == offered.digest):
            # The same answer again is a retry. Another one may be meant for either row.
            return offered if answer == offered.label else None
        return newest

    def _with_digest(self, ref: str, digest: int) -> KeptRow | None:
        """Return a row with this digest. Two rows can share one, so the ref's own come first."""
        own = [each for each in self._kept.get(ref, ()) if each.digest == digest]
        if found := (own[-1] if own else self._by_digest.get(digest)):
            return found
        places = (self._at_hand.digests == digest).nonzero()[0]
        return self._from_memory(int(places[-1])) if len(places) else None

    def _from_memory(self, place: int) -> KeptRow:
        return self._store.as_kept(self._at_hand[place : place + 1], "taught")[0]
