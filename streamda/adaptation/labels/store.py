"""Rows that have a label or were offered for one. They outlast any scene and any source model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from streamda.adaptation.state import KeptRow, LabelsState
from streamda.inputs import BadRows


@dataclass(frozen=True)
class LabelStoreParameters:
    told: int = 4096  # labels from `label` and `teach`; more are refused, and none is pushed out
    sent: int = 512  # labels that came with traffic
    unanswered: int = 256


class LabelStore:
    """`labelled` and `unanswered` go by digest, oldest first. `offers` counts all rows offered."""

    def __init__(self, parameters: LabelStoreParameters, state: LabelsState) -> None:
        self._parameters, self.offers = parameters, state.offers
        self.labelled = {each.digest: each for each in state.kept if each.label is not None}
        self.unanswered = {each.digest: each for each in state.kept if each.label is None}

    def all(self) -> list[KeptRow]:
        return [*self.labelled.values(), *self.unanswered.values()]

    def get(self, digest: int) -> KeptRow | None:
        return self.labelled.get(digest) or self.unanswered.get(digest)

    def queue(self) -> list[KeptRow]:
        """The rows that wait for an answer."""
        return [each for each in self.unanswered.values() if not each.set_aside]

    def check_room(self, digests: set[int]) -> None:
        """Raises if labels for these rows, from `label` or `teach`, would pass the bound."""
        told = {each.digest for each in self.labelled.values() if each.origin != "sent"}
        if (new := digests - told) and len(told) + len(new) > self._parameters.told:
            raise BadRows(
                "bad_labels",
                f"a stream holds at most {self._parameters.told:,} labels, and this one has "
                f"{len(told):,}, so none of these {len(new):,} was taken; so many belong in a "
                "new source model",
            )

    def put(self, row: KeptRow) -> None:
        self.drop([row])
        (self.unanswered if row.label is None else self.labelled)[row.digest] = row

    def offer(self, rows: list[KeptRow]) -> None:
        self.offers += len(rows)
        self.unanswered |= {each.digest: each for each in rows}
        self.trim()

    def drop(self, rows: Iterable[KeptRow]) -> None:
        for row in rows:
            self.labelled.pop(row.digest, None)
            self.unanswered.pop(row.digest, None)

    def set_aside(self, rows: Iterable[KeptRow]) -> None:
        for row in rows:
            self.put(replace(row, set_aside=True))

    def trim(self) -> None:
        """Push out what is beyond the bounds: of offers, first those that were set aside."""
        spare = sorted(self.unanswered.values(), key=lambda each: not each.set_aside)
        self.drop(spare[: -self._parameters.unanswered])
        sent = [each for each in self.labelled.values() if each.origin == "sent"]
        self.drop(newest_first(sent)[self._parameters.sent :])

    def state(self) -> LabelsState:
        return LabelsState(tuple(self.all()), self.offers)


def newest_first(rows: list[KeptRow]) -> list[KeptRow]:
    """The classes take turns, so that a common one cannot push out a rare one."""
    newer: Counter[object] = Counter()
    turns: list[tuple[int, int, KeptRow]] = []
    for row in reversed(rows):
        turns.append((newer[row.label], len(turns), row))
        newer[row.label] += 1
    return [row for *_, row in sorted(turns)]
