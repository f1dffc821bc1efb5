"""Reads CSV and its relatives. The csv module splits the cells, and this finds the table."""

import csv
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path
from statistics import mode

import numpy as np

from streamda.files.columns import LABELS, repeats
from streamda.files.numbers import holds_numbers, is_number, is_value, parse
from streamda.files.table import Column, Table, Unreadable, fold, squeeze

_HEAD = 40  # rows that decide the separator and the width
_TOTALS, _MEANS = {"total", "totals", "grand total", "sum"}, {"mean", "average"}
_AXIS = 8  # so many measurements stand in order once in 20,000 rows


def read_delimited(path: Path, header: bool | None, separators: str) -> Table:
    """Read a text file's table. Every cell stays text until its column's role is known."""
    separator = max(separators, key=lambda candidate: _sense(path, candidate))
    head = [row for _, row in islice(_split(path, separator), _HEAD)]
    width = mode(map(len, [row for row in head if any(map(is_value, row))] or head or [[]]))
    rows = dropwhile(lambda numbered: _is_remark(numbered[1], width), _split(path, separator))
    top, first = next(rows, (0, []))
    if not first:
        raise Unreadable("it is empty")
    lines = [top]

    def later_rows() -> Iterator[list[str]]:
        for number, row in rows:
            if row[0].startswith("#") and _is_remark(row, width):
                continue
            if len(row) < len(first) or any(row[len(first) :]):
                raise Unreadable(f"{len(row)} values, but row {top} has {len(first)}", number)
            lines.append(number)
            yield row[: len(first)]

    cells = np.fromiter(chain(first, chain.from_iterable(later_rows())), "T")
    cells = cells.reshape(-1, len(first))
    others = (cells != cells[0]).any(1)  # a header recurs in files that were joined
    body = cells[1:] if others[1:].all() else cells[others]
    named = _is_header(cells[0], body, top) if header is None else header
    if named:
        cells, lines = body, np.array(lines)[others].tolist()
    if not lines:
        raise Unreadable("it has no rows of numbers")

    table = Table({}, named, lines, semicolons=separator == ";")
    for place, (name, column) in enumerate(zip(first, cells.T, strict=True), 1):
        summary = fold(column[-1]) in _TOTALS or (fold(column[-1]) in _MEANS and _is_mean(cells))
        if summary and column[-1] not in column[:-1]:
            raise Unreadable(f"{column[-1]!r} is a summary; delete the row", lines[-1])
        if name or any(column):  # a separator at the end of each line leaves an empty column
            key = (name.removeprefix("# ") or f"unnamed column {place}") if named else str(place)
            if key in table.columns:
                raise Unreadable(f"two columns are called {key!r:.60}; rename one")
            table.columns[key] = column
    if top > 1:
        table.notes.append(f"the table begins at row {top}")
    return table


def _split(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows that are not blank, with their numbers. A quoted cell may span many lines."""
    with path.open(encoding="utf-8-sig") as file:
        lines = (line.removeprefix("# ").strip() for line in file) if separator == " " else file
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        number = 1
        try:
            for row in reader:
                if any(cells := list(map(str.strip, row))):
                    yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise Unreadable(f"{error}; is a quotation mark left open?", number) from None


def _sense(path: Path, separator: str) -> tuple[int, int]:
    """Count the characters that stand in numbers or vectors with this separator, and the cells.

    csv.Sniffer counts separators instead, and so takes decimal commas for them.
    """
    try:
        cells = [c for _, row in islice(_split(path, separator), _HEAD) if row[1:] for c in row]
    except Unreadable:
        return 0, 0
    return sum(len(cell) for cell in cells if is_value(cell)), len(cells) * (separator != " ")


def _is_remark(row: list[str], width: int) -> bool:
    """Whether a row is a title or a comment."""
    filled = list(filter(None, row))
    lone = width > 1 and not any(row[1:])
    comment = row[0].startswith("#") and len(row) != width
    return (2 * len(filled) < width or lone or comment) and not all(map(is_value, filled))


def _is_mean(cells: Column) -> bool:
    """Whether most of the last row is the mean of the others, give or take its rounding."""
    values = parse(cells)
    values = values[:, np.isfinite(values).all(0)]
    return bool(2 * np.sum(abs(values[-1] - values.mean(0)) <= values.std(0) / 10) > len(values.T))


def _is_header(first: Column, body: Column, line: int) -> bool:
    """Whether the first row names the columns, perhaps by number: 0, 1, 2, or wavelengths."""
    words = {place: cell for place, cell in enumerate(first) if cell and not is_value(cell)}
    if not any(map(is_value, first)) and (not len(body) or any(map(is_value, body[0]))):
        return True
    if any(word in body[:, place] for place, word in words.items()):
        return False  # later rows have this class too
    numeric = [is_number(cell) for cell in first]
    numbers = parse(first[numeric])
    counting = len(numbers) > 2 and any(
        np.array_equal(np.sort(numbers), start + np.arange(len(numbers))) for start in (0, 1)
    )
    if counting or any(squeeze(word) in names for word in words.values() for names in LABELS):
        return True
    in_order = len(set(np.sign(np.diff(numbers)))) < 2
    below = parse(body[:1, numeric])
    whole_above_fractions = (numbers == numbers.round()).all() and (below != below.round()).any()
    like_names = (in_order or whole_above_fractions) and len(set(numbers)) == len(numbers)
    odd_word = any(holds_numbers(body[:, place]) or repeats(body[:, place]) for place in words)
    if like_names and (odd_word or len(numbers) >= _AXIS):
        raise Unreadable("it may be a header or data; say which with --header or --no-header", line)
    return False
