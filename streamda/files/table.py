"""What the reader of every format returns, and the limit that each applies first."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]  # one entry a row: a number, a text or a whole vector


class Unreadable(ValueError):
    """What is wrong with a file. The caller adds the file's name."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem)
        self.row = row


@dataclass
class Table:
    """A file's columns or arrays by name, before any is known to be features or labels."""

    columns: dict[str, Column]
    named: bool = True  # without a header, columns are called "1", "2", ...
    lines: Sequence[int] | None = None  # where each row stands in a text file
    semicolons: bool = False  # the separator of countries where a point may mark thousands
    counts_from: int = 0  # the format's number for a first class
    notes: list[str] = field(default_factory=list)

    def row_number(self, index: int) -> int:
        """The number under which an editor or a spreadsheet shows this row."""
        return int(index) + 1 if self.lines is None else self.lines[index]


def check_size(shape: Iterable[int], bytes_each: int = 8) -> None:
    """Refuse a declared size that this machine cannot hold, before anything is allocated."""
    # Empty rows and empty items cost memory too, once they are listed or converted.
    needed = math.prod(max(1, abs(length)) for length in shape) * max(1, bytes_each)
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    if needed > limit:
        raise Unreadable(
            f"it declares {needed // 10**9:,} GB of data, more than half of this machine's "
            "memory; if that is its real size, split it"
        )


def listing(names: Iterable[object], most: int = 6) -> str:
    """A list short enough for one line of a message."""
    words = [brief(name) for name in names]
    if len(words) > most:
        return f"{', '.join(words[: most - 2])}, ..., {words[-1]} ({len(words)} in all)"
    return ", ".join(words)


def brief(value: object, most: int = 40) -> str:
    text = str(value)
    return text if len(text) <= most else f"{text[: most - 3]}..."
