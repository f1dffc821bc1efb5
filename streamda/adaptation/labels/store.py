"""Labelled rows, which outlast the memory."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.blocks import Batch, empty, joined
from streamda.adaptation.state import RowsState


@dataclass(frozen=True)
class LabelStoreParameters:
    rows: int = 128


class LabelStore:
    """The newest rows of each class stay, so that a common class cannot push out a rare one."""

    def __init__(
        self, width: int, parameters: LabelStoreParameters, state: RowsState | None = None
    ) -> None:
        self._parameters = parameters
        self.kept = Batch(state.rows, state.labels) if state else empty(width)

    def add(self, batch: Batch) -> None:
        kept = joined([self.kept, batch.labelled], np.float16)
        newer = np.triu(kept.labels[:, None] == kept.labels, 1).sum(1)
        self.kept = kept[np.sort(np.argsort(newer, kind="stable")[: self._parameters.rows])]

    def state(self) -> RowsState:
        return RowsState(self.kept.rows, self.kept.labels)
