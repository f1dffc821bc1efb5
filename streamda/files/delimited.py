"""Reads CSV and its relatives: finds the table among a file's lines, and has numpy split it."""

import csv
import re
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from statistics import mode

import numpy as np

from streamda.files.columns import LABELS, repeats
from streamda.files.numbers import holds_numbers, is_number, is_value, parse
from streamda.files.table import TEXT, Column, Table, Unreadable, fold, squeeze

_HEAD = 40  # rows that decide the separator and the width
_BLOCK = 256  # rows that are split at once, since a cell takes 60 bytes as a Python string
_TOTALS, _MEANS = {"total", "totals", "grand total", "sum"}, {"mean", "average"}
_AXIS = 8  # the fewest sorted numbers that look like a header; 1 data row in 20,000 is sorted too
_COMMENT = re.compile(r"#*(\s|$)")  # or a blank line; #1 may be a label
# A row is kept as one string, with these for a separator and for a line break within a cell.
# Python counts both as white space.
_GAP, _BREAK = "\x1f", "\x1e"


def read_delimited(path: Path, header: bool | None, separators: str) -> Table:
    """Read a text file's table. `header` and `separators` are as `read_table` has them."""
    separator = max(separators, key=lambda candidate: _sense(path, candidate))
    head = _head(path, separator)
    width = mode(map(len, [row for row in head if any(map(is_value, row))] or head or [[]]))
    rows = dropwhile(lambda row: _is_remark(_cells(row[1]), width), _rows(path, separator))
    top, first = next(rows, (0, ""))
    if not first:
        raise Unreadable("it is empty")
    names, lines = _cells(first), {}
    for number, row in chain([(top, first)], rows):
        if number > top and row.lstrip(" ").startswith("#") and _is_remark(_cells(row), width):
            continue
        # A row may end in any number of empty cells.
        count, filled = row.count(_GAP) + 1, row.rstrip()
        used = count - row.count(_GAP, len(filled))
        if not used <= len(names) <= count:
            raise Unreadable(f"{count} values, but row {top} has {len(names)}", number)
        lines[number] = filled + _GAP * (len(names) - used)

    # A header recurs in files that were joined.
    body = {number: row for number, row in lines.items() if row != lines[top]}
    named = _is_header(np.array(names, TEXT), [*body.values()], top) if header is None else header
    if not (lines := body if named else lines):
        raise Unreadable("it has a header, but no rows")
    table = Table({}, named, list(lines), semicolons=separator == ";")
    if top > 1:
        table.notes.append(f"the table begins at row {top}")
    _fill(table, names, list(lines.values()))
    _refuse_summary(table)
    return table


def _fill(table: Table, header: list[str], rows: list[str]) -> None:
    """Give a table its columns: numbers where each cell is a finite one, and otherwise text."""
    numbers = _numbers(rows)
    others = [place for place in range(len(header)) if place not in numbers]
    columns = numbers | dict(zip(others, _texts(rows, others), strict=True))
    places: dict[str, int] = {}
    for place, column in sorted(columns.items()):
        if header[place] or column.dtype != TEXT or any(column):  # not after a trailing separator
            name = header[place].removeprefix("# ") or f"unnamed column {place + 1}"
            name = name if table.named else str(place + 1)
            if places.setdefault(name, place) != place:
                raise Unreadable(f"two columns are called {name!r:.60}; rename one")
            table.columns[name] = column
    table.texts = lambda names: _texts(rows, [places[name] for name in names])


def _rows(path: Path, separator: str) -> Iterator[tuple[int, str]]:
    """Yield each row that is not blank, with its number, unquoted and with `_GAP` between cells."""
    with path.open(encoding="utf-8") as file:
        lines = (line.removeprefix("\ufeff") for line in file)  # Joined files have a mark each.
        if separator == " ":
            lines = _without_comments(map(str.strip, lines))
        number = 1
        for line in lines:
            reader = csv.reader(chain([line], lines), delimiter=separator, skipinitialspace=True)
            # A quoted cell may span many lines, and a run of spaces is one separator.
            is_plain = '"' not in line and not (separator == " " and "  " in line)
            try:
                row = line.replace(separator, _GAP) if is_plain else _GAP.join(next(reader))
            except csv.Error as error:
                raise Unreadable(f"{error}; is a quotation mark left open?", number) from None
            if row.lstrip():
                yield number, row.rstrip("\n").replace("\n", _BREAK)
            number += reader.line_num or 1


def _without_comments(lines: Iterator[str]) -> Generator[str, None, None]:
    """Blank the comments of a space-separated file, except the header that numpy writes as one."""
    above, first = [], ""
    for first in lines:
        if not _COMMENT.match(first):
            break
        above.append(first.lstrip("# "))
    # A header has a word for each column, and unlike a row that was commented out, other values.
    values = [is_value(cell) for cell in re.findall(r'"[^"]*"|\S+', first)]
    fitting = [line for line in above if len(line.split()) == len(values)]
    headers = [line for line in fitting if list(map(is_value, line.split())) != values]
    yield from (line if any(values) and line in headers[-1:] else "" for line in above)
    yield from ("" if _COMMENT.match(line) else line for line in chain([first], lines))


def _cells(row: str) -> list[str]:
    return list(map(_text, row.split(_GAP)))


def _text(cell: str) -> str:
    return cell.strip().replace(_BREAK, "\n")


def _head(path: Path, separator: str) -> list[list[str]]:
    return [_cells(row) for _, row in islice(_rows(path, separator), _HEAD)]


def _split(rows: list[str], places: Sequence[int], kind: type) -> Column:
    """Return the columns at these places, as the rows of an array."""
    return np.loadtxt(rows, kind, None, _GAP, usecols=places, ndmin=2).T


def _numbers(rows: list[str]) -> dict[int, Column]:
    """Return the columns of finite numbers by their places, or none if one has a gap or a word."""
    places = np.flatnonzero(np.isfinite(parse(np.array(_cells(rows[0]), TEXT), "."))).tolist()
    try:
        columns = dict(zip(places, _split(rows, places, float), strict=True))
    except ValueError:
        return {}
    return {place: column for place, column in columns.items() if np.isfinite(column).all()}


def _texts(rows: list[str], places: Sequence[int]) -> list[Column]:
    texts = np.empty((len(places), len(rows)), TEXT)
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        texts[:, block] = np.frompyfunc(_text, 1, 1)(_split(rows[block], places, object))
    return list(texts)


def _sense(path: Path, separator: str) -> tuple[int, int]:
    """Count the characters that stand in numbers or vectors with this separator, and the cells.

    csv.Sniffer counts separators instead, and so takes decimal commas for them.
    """
    try:
        cells = [cell for row in _head(path, separator) if row[1:] for cell in row]
    except Unreadable:
        return 0, 0
    return sum(len(cell) for cell in cells if is_value(cell)), len(cells) * (separator != " ")


def _is_remark(row: list[str], width: int) -> bool:
    """Whether a row is a title or a comment."""
    filled = list(filter(None, row))
    lone = width > 1 and not any(row[1:])
    comment = row[0].startswith("#") and len(row) != width
    return (2 * len(filled) < width or lone or comment) and not all(map(is_value, filled))


def _refuse_summary(table: Table) -> None:
    """Stop at a last row of totals or means, unless earlier rows have that word as their class."""
    for column in table.columns.values():
        word = str(column[-1])
        is_summary = fold(word) in _TOTALS or (fold(word) in _MEANS and _ends_in_means(table))
        if is_summary and word not in column[:-1]:
            raise Unreadable(f"{word!r} is a summary; delete the row", table.lines[-1])


def _ends_in_means(table: Table) -> bool:
    """Whether most of the last row is the mean of the others, give or take its rounding."""
    columns = [x for x in map(parse, table.columns.values()) if np.isfinite(x).all()]
    return 2 * sum(abs(x[-1] - x.mean()) <= x.std() / 10 for x in columns) > len(columns)


def _is_header(first: Column, body: list[str], line: int) -> bool:
    """Whether the first row names the columns, perhaps by number: 0, 1, 2, or wavelengths."""
    words = {place: cell for place, cell in enumerate(first) if cell and not is_value(cell)}
    second = np.array(_cells(body[0]), TEXT) if body else first
    if not any(map(is_value, first)) and (not body or any(map(is_value, second))):
        return True
    under = _texts(body, list(words))
    if any(word in column for word, column in zip(words.values(), under, strict=True)):
        return False  # later rows have this class too
    numeric = [is_number(cell) for cell in first]
    numbers = parse(first[numeric])
    counting = len(numbers) > 2 and any(
        np.array_equal(np.sort(numbers), start + np.arange(len(numbers))) for start in (0, 1)
    )
    if counting or any(squeeze(word) in names for word in words.values() for names in LABELS):
        return True
    in_order = len(set(np.sign(np.diff(numbers)))) < 2
    below = parse(second[numeric])
    whole_above_fractions = (numbers == numbers.round()).all() and (below != below.round()).any()
    like_names = (in_order or whole_above_fractions) and len(set(numbers)) == len(numbers)
    odd_word = any(holds_numbers(column) or repeats(column) for column in under)
    if like_names and (odd_word or len(numbers) >= _AXIS):
        raise Unreadable("it may be a header or data; say which with --header or --no-header", line)
    return False
