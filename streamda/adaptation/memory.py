"""A camera's latest rows, from which every model is fitted afresh."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamda.adaptation.blocks import Batch
from streamda.adaptation.state import StoredBlock


@dataclass(frozen=True)
class MemoryParameters:
    rows: int = 512


class Memory:
    """Two bytes a value, as integers, since numpy takes five times as long to make float16."""

    def __init__(self, parameters: MemoryParameters, state: Iterable[StoredBlock] = ()) -> None:
        self._parameters, self._blocks = parameters, list(state)

    def add(self, block: Batch) -> list[Batch]:
        """Returns the blocks with labels that had to make room."""
        step = max(float(block.rows.max()), -float(block.rows.min()), 1e-20) / 32_767
        multiples = np.rint(block.rows / step).astype(np.int16)
        self._blocks.append(StoredBlock(multiples, step, block.labels))
        dropped = []
        while sum(len(each.labels) for each in self._blocks[1:]) >= self._parameters.rows:
            dropped.append(self._blocks.pop(0))
        return [_unpacked(each) for each in dropped if each.labels.max() >= 0]

    def blocks(self) -> list[Batch]:
        """Oldest first."""
        return [_unpacked(each) for each in self._blocks]

    def state(self) -> tuple[StoredBlock, ...]:
        return tuple(self._blocks)


def _unpacked(block: StoredBlock) -> Batch:
    return Batch(np.float32(block.step) * block.multiples, block.labels)
