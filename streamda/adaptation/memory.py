"""The recent rows of a scene, from which every model is fitted afresh."""

import numpy as np

from streamda.adaptation.part import Part
from streamda.arrays import Indices, Matrix

RECENT_ROWS = 512
LABELLED_ROWS = 128


class Memory(Part):
    """The latest rows in half precision, and some older ones if they came with a label."""

    def __init__(self, width: int) -> None:
        self.blocks: list[Matrix] = []
        self.block_labels: list[Indices] = []
        self.kept: Matrix = np.zeros((0, width), np.float16)
        self.kept_labels: Indices = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def add(self, rows: Matrix, labels: Indices) -> None:
        self.blocks.append(rows.astype(np.float16))
        self.block_labels.append(labels)
        while len(self) - len(self.blocks[0]) >= RECENT_ROWS:
            self._keep_labelled(self.blocks.pop(0), self.block_labels.pop(0))

    def rows(self) -> tuple[Matrix, Indices]:
        """Oldest first, with each row's label or −1."""
        return (
            np.concatenate([self.kept, *self.blocks], dtype=np.float32),
            np.concatenate([self.kept_labels, *self.block_labels]),
        )

    def _keep_labelled(self, rows: Matrix, labels: Indices) -> None:
        if labels.max() < 0:
            return
        rows = np.concatenate([self.kept, rows[labels >= 0]])
        labels = np.concatenate([self.kept_labels, labels[labels >= 0]])
        # The newest of each class stay, so that a common class cannot push out a rare one.
        newer = np.triu(labels[:, None] == labels, 1).sum(1)
        stay = np.sort(np.argsort(newer, kind="stable")[:LABELLED_ROWS])
        self.kept, self.kept_labels = rows[stay], labels[stay]
