"""The recent rows of a scene, from which every model is fitted afresh."""

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Indices, Matrix
from streamda.model.part import Part

RECENT_ROWS = 512
LABELLED_ROWS = 128


class Memory(Part):
    """The latest rows, and some older ones if they came with a label, at two bytes a value.

    Blocks are whole multiples of a step, since numpy takes five times as long to make float16.
    """

    def __init__(self, width: int) -> None:
        self.blocks: list[NDArray[np.int16]] = []
        self.steps: list[float] = []
        self.block_labels: list[Indices] = []
        self.kept: Matrix = np.zeros((0, width), np.float16)
        self.kept_labels: Indices = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def add(self, rows: Matrix, labels: Indices) -> None:
        step = max(float(rows.max()), -float(rows.min()), 1e-20) / 32_767
        self.blocks.append(np.rint(rows / step).astype(np.int16))
        self.steps.append(step)
        self.block_labels.append(labels)
        while len(self) - len(self.blocks[0]) >= RECENT_ROWS:
            block, step, labels = self.blocks.pop(0), self.steps.pop(0), self.block_labels.pop(0)
            if labels.max() >= 0:
                self._keep(np.float32(step) * block[labels >= 0], labels[labels >= 0])

    def rows(self) -> tuple[Matrix, Indices]:
        """Oldest first, with each row's label or −1."""
        blocks = map(np.multiply, self.blocks, np.array(self.steps, np.float32))
        return (
            np.concatenate([self.kept, *blocks], dtype=np.float32),
            np.concatenate([self.kept_labels, *self.block_labels]),
        )

    def _keep(self, rows: Matrix, labels: Indices) -> None:
        rows = np.concatenate([self.kept, rows], dtype=np.float16)
        labels = np.concatenate([self.kept_labels, labels])
        # The newest of each class stay, so that a common class cannot push out a rare one.
        newer = np.triu(labels[:, None] == labels, 1).sum(1)
        stay = np.sort(np.argsort(newer, kind="stable")[:LABELLED_ROWS])
        self.kept, self.kept_labels = rows[stay], labels[stay]
