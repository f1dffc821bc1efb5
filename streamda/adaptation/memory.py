"""A scene's rows: the latest, to which every model is fitted afresh, and a sample of the rest."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.rows import Rows, pack_refs, unpack_refs
from streamda.adaptation.state import MemoryState, StoredRows
from streamda.arrays import Indices


@dataclass(frozen=True)
class MemoryParameters:
    rows: int = 512
    older_rows: int = 128


class Memory:
    """Standardised rows, each held once. Of those that make room, the lowest digests stay.

    Two bytes a value, as integers, since numpy takes five times as long to make float16.
    """

    def __init__(
        self, width: int, parameters: MemoryParameters, state: MemoryState | None = None
    ) -> None:
        state = state or MemoryState((), _packed(Rows.none(width)), 0)
        self._parameters, self._blocks, self._older = parameters, list(state.blocks), state.older
        self._none = Rows.none(width)
        self.passed = state.passed  # the rows that `older` stands for

    def add(self, block: Rows) -> None:
        self._blocks.append(_packed(block))
        while sum(len(each.digests) for each in self._blocks[1:]) >= self._parameters.rows:
            self._retire(self._blocks.pop(0))

    def _retire(self, block: StoredRows) -> None:
        self.passed += len(block.digests)
        size, older = self._parameters.older_rows, self._older
        if len(older.digests) < size or block.digests.min() < older.digests[-1]:
            digests = np.concatenate([older.digests, block.digests])
            self._older = _chosen(np.unique(digests, return_index=True)[1][:size], older, block)

    def take_older(self, rows: Rows, passed: int) -> None:
        """Begin with another memory's sample."""
        self._older, self.passed = _packed(rows), passed

    def release(self, digests: Indices) -> None:
        """These rows are kept elsewhere now, so later ones may have their places in the sample."""
        self._older = _chosen(np.flatnonzero(~np.isin(self._older.digests, digests)), self._older)

    def blocks(self) -> list[Rows]:
        """The latest rows, oldest first."""
        return [_unpacked(each) for each in self._blocks]

    def latest(self) -> Rows:
        return Rows.joined([self._none, *self.blocks()])

    def older(self) -> Rows:
        return _unpacked(self._older)

    def state(self) -> MemoryState:
        return MemoryState(tuple(self._blocks), self._older, self.passed)


def _packed(rows: Rows) -> StoredRows:
    values = rows.values
    step = max(float(values.max(initial=0)), -float(values.min(initial=0)), 1e-20) / 32_767
    multiples, steps = np.rint(values / step).astype(np.int16), np.full(len(rows), step, np.float32)
    return StoredRows(multiples, steps, rows.digests, pack_refs(rows.refs))


def _unpacked(stored: StoredRows) -> Rows:
    return Rows(stored.steps[:, None] * stored.multiples, stored.digests, unpack_refs(stored.refs))


def _chosen(places: Indices, *parts: StoredRows) -> StoredRows:
    columns = zip(*((each.multiples, each.steps, each.digests) for each in parts), strict=True)
    multiples, steps, digests = (np.concatenate(column)[places] for column in columns)
    refs = unpack_refs("".join(each.refs for each in parts))[places]
    return StoredRows(multiples, steps, digests, pack_refs(refs))
