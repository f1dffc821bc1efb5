"""CSV and its relatives. Every cell stays text until its column's role is known."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.dtypes import StringDType

from streamda.files import names
from streamda.files.numbers import looks_like_number, looks_like_vector
from streamda.files.table import Table, Unreadable, brief, check_size

Line = tuple[int, list[str]]  # the line's number, and its cells

_HEAD = 40  # lines that decide the separator, the width and the header
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_delimited(path: Path) -> Table:
    check_size([path.stat().st_size], 4)
    with path.open(encoding="utf-8-sig", newline="") as file:
        separator = max(",;\t| ", key=lambda candidate: _sense(file, candidate))
        lines = _split(file, separator)
        head = list(islice(lines, _HEAD))
        if not head:
            raise Unreadable("it is empty")
        width = _usual_width(head)
        titles = next((i for i, (_, cells) in enumerate(head) if not _is_title(cells, width)), 0)
        header = head[titles][1] if _is_header(head[titles][1]) else None
        numbers, rows = [], []
        for number, cells in _body(chain(head[titles:], lines), header, width):
            numbers.append(number)
            rows.append(np.array(cells, dtype=StringDType()))
            first_cell = cells[0]
    if not rows:
        raise Unreadable("it has no rows of numbers")
    if names.fold(first_cell) in _SUMMARIES:
        raise Unreadable(f"{first_cell!r} is a summary, not a vector; delete the row", numbers[-1])

    table = Table({}, named=header is not None, lines=numbers, semicolons=separator == ";")
    if titles:
        table.notes.append(f"skipped the title above row {head[titles][0]}")
    for place, column in enumerate(np.stack(rows, axis=1), 1):
        name = header[place - 1].removeprefix("# ") if header else ""
        if not name and not np.any(column != ""):
            continue  # left by a separator at the end of each line
        name = name or (f"unnamed column {place}" if header else str(place))
        if name in table.columns:
            raise Unreadable(f"two columns are called {brief(name)!r}; rename one")
        table.columns[name] = column
    return table


def _split(file: TextIO, separator: str) -> Iterator[Line]:
    """The rows that are not blank, from the start. A quoted cell may span many lines."""
    file.seek(0)
    text = (line.strip(" \r\n") + "\n" for line in file) if separator == " " else file
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if separator == " " and cells[:1] == ["#"]:
                cells[:2] = [" ".join(cells[:2])]  # numpy.savetxt's mark before a header
            if any(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(f"{error}; is a quotation mark left open?", number) from None


def _sense(file: TextIO, separator: str) -> int:
    """How many characters stand in numbers or vectors when the lines are split this way.

    csv.Sniffer counts separators instead, and so takes decimal commas for them.
    """
    try:
        lines = [cells for _, cells in islice(_split(file, separator), _HEAD)]
    except Unreadable:
        return 0
    # Unsplit, `1,2,3` would pass for one number with thousands marks.
    return sum(len(cell) for cells in lines for cell in cells if len(cells) > 1 and _is_value(cell))


def _is_value(cell: str) -> bool:
    return (looks_like_number(cell) and not cell.endswith(",")) or looks_like_vector(cell)


def _usual_width(head: list[Line]) -> int:
    data = [cells for _, cells in head if any(map(_is_value, cells))] or [head[-1][1]]
    return Counter(map(len, data)).most_common(1)[0][0]


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    too_few = 2 * len(filled) < width or len(cells) == 1 < width
    return too_few and not all(map(_is_value, filled))


def _is_header(cells: list[str]) -> bool:
    values = [cell for cell in cells if _is_value(cell)]
    if not values:
        return True
    # pandas calls the columns of a bare array 0, 1, 2, ...
    counting = any(
        set(values) == set(map(str, range(first, first + len(values)))) for first in (0, 1)
    )
    return (counting and len(values) > 2) or any(names.squeeze(c) in names.LABELS[0] for c in cells)


def _body(lines: Iterable[Line], header: list[str] | None, width: int) -> Iterator[Line]:
    """The rows of data, each as wide as the table."""
    expected = len(header) if header else width
    for number, cells in lines:
        if cells == header or (cells[0].startswith("#") and _is_title(cells, width)):
            continue  # the header, which recurs in files that were joined, or a comment
        if len(cells) < expected or any(cells[expected:]):
            reference = "the header has" if header else "the other rows have"
            raise Unreadable(f"{len(cells)} values, but {reference} {expected}", number)
        yield number, cells[:expected]
