"""Labels that arrive with rows: their class numbers, and the accuracy that they reveal."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamda.adaptation.part import Part
from streamda.adaptation.rows import BadRows
from streamda.arrays import Indices, Mask

WINDOW = 256


def class_numbers(labels: ArrayLike | None, numbers: Mapping[Any, int], rows: int) -> Indices:
    """Each row's class number, or −1 where its label is None."""
    if labels is None:
        return np.full(rows, -1)
    values = np.asarray(labels, dtype=object).ravel().tolist()
    if len(values) != rows:
        raise BadRows("bad_labels", f"{rows} rows came with {len(values)} labels")
    for label in values:
        if label is not None and not (np.isscalar(label) and label in numbers):
            some = ", ".join(map(repr, list(numbers)[:8])) + ", ..." * (len(numbers) > 8)
            raise BadRows("bad_labels", f"the model has no class {label!r}; it has {some}")
    return np.array([numbers.get(label, -1) for label in values], dtype=np.int64)


class Scorecard(Part):
    """Hits of the serving and the frozen model on the latest labelled rows."""

    def __init__(self) -> None:
        self.rows = 0
        self.hits: Mask = np.zeros((0, 2), np.bool_)

    def add(self, labels: Indices, served: Indices, frozen: Indices) -> None:
        self.rows += len(labels)
        self.hits = np.r_[self.hits, np.c_[served == labels, frozen == labels]][-WINDOW:]

    def accuracies(self) -> tuple[float, float] | tuple[None, None]:
        if not self.rows:
            return None, None
        served, frozen = self.hits.mean(0).tolist()
        return served, frozen
