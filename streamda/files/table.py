"""The table that the reader of every format returns, and how its names are compared."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import psutil
from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]  # one entry a row: a number, a text or a whole vector
TEXT = np.dtypes.StringDType()


class Unreadable(ValueError):
    """An error in a file's content. `blaming` adds the file's name to the message."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        super().__init__(problem)
        self.row = row


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn what is wrong with a file into a ValueError that names the file and the row."""
    try:
        yield
    except Unreadable as error:
        place = f"{path}, row {error.row}" if error.row else path
        raise ValueError(f"{place}: {error}") from None
    except UnicodeError:
        raise ValueError(f"{path}: its text is not UTF-8; save it again as UTF-8") from None


@dataclass
class Table:
    """A file's columns or arrays by name."""

    columns: dict[str, Column]
    named: bool = True  # without a header, columns are called "1", "2", ...
    lines: Sequence[int] = ()  # where each row stands in a text file
    semicolons: bool = False  # the separator of countries where a point may mark thousands
    counts_from: int = 0  # the format's number for a first class
    hint: str = ""  # why vectors of this format may have another width than the model's
    notes: list[str] = field(default_factory=list)
    texts: Callable[[Sequence[str]], list[Column]] | None = None  # reads a text file's columns

    def as_written(self, *names: str) -> list[Column]:
        """Return columns as the file spells them, so that 007 does not become 7."""
        columns = [self.columns[name] for name in names]
        is_converted = any(column.dtype != TEXT for column in columns)
        return self.texts(names) if self.texts and is_converted else columns

    def take(self, name: str) -> Column:
        """Remove a column that is no feature, and return it as it is written."""
        (column,) = self.as_written(name)
        del self.columns[name]
        return column

    def row_number(self, index: int) -> int:
        """Return the number under which an editor or a spreadsheet shows this row."""
        return self.lines[index] if self.lines else int(index) + 1


def check_size(shape: Iterable[int], bytes_each: int = 8) -> None:
    """Refuse a declared size that this machine cannot hold, before it is read."""
    # Empty rows cost memory too, once they are listed or converted.
    needed = math.prod(max(1, abs(length)) for length in shape) * bytes_each
    if needed > psutil.virtual_memory().total // 2:
        raise Unreadable(
            f"it declares {needed // 10**9:,} GB of data, more than half of this machine's "
            "memory; if that is its real size, split it"
        )


def fold(text: str) -> str:
    """Remove the differences that people seldom mean: case, padding and Unicode form."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def squeeze(name: str) -> str:
    """Turn `Class Name`, `class_name` and `className` into the same word."""
    return re.sub(r"[\W_]", "", fold(name))


def matching(patterns: Iterable[str], names: Collection[str]) -> list[str]:
    """Return the columns that match these names or patterns, in the patterns' order."""
    found = []
    for pattern in map(fold, patterns):
        exact = [name for name in names if fold(name) == pattern]
        found += exact or [name for name in names if fnmatchcase(fold(name), pattern)]
    return list(dict.fromkeys(found))


def listing(names: Iterable[object], most: int = 6) -> str:
    """Join names with commas, and leave out the middle ones if there are many."""
    words = [str(name)[:60] for name in names]
    if len(words) > most:
        return f"{', '.join(words[: most - 2])}, ..., {words[-1]} ({len(words)} in all)"
    return ", ".join(words)
