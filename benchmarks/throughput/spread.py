"""Short runs that take turns, and their median and range.

A machine's speed drifts by more than the differences of interest, so a ratio is only taken between
runs of the same round.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

K = TypeVar("K")
Runs = NDArray[np.float64]  # a line for each round


def interleaved(runs: Mapping[K, Callable[[], ArrayLike]], rounds: int) -> dict[K, Runs]:
    """Each run once in every round, in an order that reverses from one round to the next."""
    found: dict[K, list[ArrayLike]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in reversed(found) if number % 2 else found:
            found[name].append(runs[name]())
    return {name: np.array(figures, float) for name, figures in found.items()}


def spread(figures: ArrayLike, form: str = ".2f") -> str:
    low, median, high = np.quantile(np.asarray(figures, float), [0, 0.5, 1])
    return f"{median:{form}} ({low:{form}} to {high:{form}})"
