"""Columns as a finite float32 table, or a message that points at the cell which prevents it."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from streamda.arrays import Matrix
from streamda.files.table import Column, Table, Unreadable, brief, check_size

_NUMBER = re.compile(r"[-+−]?(\d[\d.,\u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?")
_MARK_NAMES = {".": "point", ",": "comma"}
_SAMPLE = 64


def looks_like_number(cell: object) -> bool:
    if isinstance(cell, str):
        return _NUMBER.fullmatch(cell.strip()) is not None
    return isinstance(cell, int | float | np.integer | np.floating) and not isinstance(cell, bool)


def looks_like_vector(cell: object) -> bool:
    if isinstance(cell, str):
        return cell[:1] + cell[-1:] == "[]" and bool(re.match(r"[\[\s]+[-+.\d]", cell))
    if isinstance(cell, list | np.ndarray):
        return len(cell) > 0 and (looks_like_number(cell[0]) or np.ndim(cell[:1]) > 1)
    return False


def holds_numbers(column: Column) -> bool:
    return column.ndim == 1 and _mostly(looks_like_number, column)


def holds_vectors(column: Column) -> bool:
    if column.ndim > 1:
        return column.dtype.kind in "fiub"
    return _mostly(looks_like_vector, column)


def _mostly(test: Callable[[object], bool], column: Column) -> bool:
    """A vote, so that one bad cell is reported later and does not hide its column."""
    filled = [cell for cell in column[:_SAMPLE] if not is_blank(cell)]
    return 2 * sum(map(test, filled)) >= len(filled) > 0


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def from_columns(table: Table, names: list[str], decimal: str | None) -> Matrix:
    columns = [table.columns[name] for name in names]
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise Unreadable("the features must be one array of vectors, or columns of equal length")
    if len({column.dtype.kind in "fiub" for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    cells = np.stack(columns, axis=1)
    return _to_float(cells, table, lambda place: f"column {brief(names[place])}", decimal)


def from_vectors(table: Table, name: str, width: int | None) -> Matrix:
    column = table.columns[name]
    cells = column if column.ndim > 1 else _stack(column, table, name, width)
    if sum(length > 1 for length in cells.shape[1:]) > 1:
        raise Unreadable(
            f"{name} has the shape {cells.shape}; pool or flatten it to one vector a row"
        )
    cells = cells.reshape(len(cells), max(cells.shape[1:]))
    return _to_float(cells, table, lambda place: f"value {place + 1}", ".")


def _stack(column: Column, table: Table, name: str, width: int | None) -> Column:
    """A column of lists, or of lists printed as text, as one array."""
    vectors = []
    expected = f"the model takes {width}"
    for index, cell in enumerate(column):
        row = table.row_number(index)
        if is_blank(cell):
            raise Unreadable(f"{name} is missing; fill it in or delete the row", row)
        if isinstance(cell, str):
            if "..." in cell:
                raise Unreadable(f"{name} was cut short with '...'; save it with .tolist()", row)
            cell = np.array(re.findall(r"[^\[\]\s,]+", cell), dtype=StringDType())
        vector = np.squeeze(cell)
        if vector.ndim > 1:
            raise Unreadable(f"{name} has the shape {vector.shape}; pool or flatten it", row)
        if width is None:
            width, expected = vector.size, f"row {row} has {vector.size}"
        if vector.size != width:
            raise Unreadable(f"{vector.size} values, but {expected}", row)
        vectors.append(vector.ravel())
    check_size([len(vectors), width or 0])
    if len({vector.dtype.kind in "fiub" for vector in vectors}) > 1:
        return np.stack([vector.astype(object) for vector in vectors])
    return np.stack(vectors)


def _to_float(
    cells: Column, table: Table, place_name: Callable[[int], str], decimal: str | None
) -> Matrix:
    def refuse(index: int, place: int, problem: str) -> Unreadable:
        cell = cells[index, place]
        shown = "is empty" if is_blank(cell) else f"holds {brief(cell)!r}, which {problem}"
        return Unreadable(
            f"{place_name(place)} {shown}; correct it or delete the row", table.row_number(index)
        )

    plain = cells
    if cells.dtype.kind not in "fiub":
        plain = _plain_notation(cells.astype(StringDType(), copy=False), table, decimal)
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            values: Matrix = np.ascontiguousarray(plain, dtype=np.float32)
        except ValueError:
            index = next(i for i, row in enumerate(plain) if not _converts(row))
            place = next(j for j, cell in enumerate(plain[index]) if not _converts(cell))
            raise refuse(index, place, "is not a number") from None
    finite = np.isfinite(values)
    if not finite.all():
        index, place = divmod(int(finite.argmin()), values.shape[1])
        raise refuse(index, place, "is not a finite float32")
    return values


def _converts(text: Any) -> bool:
    try:
        np.asarray(text, dtype=StringDType()).astype(np.float32)
    except ValueError:
        return False
    return True


def _plain_notation(text: Column, table: Table, decimal: str | None) -> Column:
    """Numbers as Python spells them. One decimal mark holds for the whole file."""
    if np.any(np.strings.find(text, "−") >= 0):
        text = np.strings.replace(text, "−", "-")
    if not (decimal == "," or table.semicolons or np.any(np.strings.find(text, ",") >= 0)):
        return text
    decimal = decimal or _decimal_mark(text, table)
    for thousands in ("," if decimal == "." else ".", "\u00a0", "\u202f"):
        grouped = np.strings.find(text, thousands) >= 0
        for index, place in np.argwhere(grouped):
            cell = text[index, place]
            if not _is_grouped(cell.partition(decimal)[0], thousands) or (
                thousands in cell.partition(decimal)[2]
            ):
                raise Unreadable(
                    f"{brief(cell)!r} is not a number with a decimal {_MARK_NAMES[decimal]}; "
                    "correct it, or name the file's mark with --decimal",
                    table.row_number(index),
                )
        if grouped.any():
            text = np.strings.replace(text, thousands, "")
    return np.strings.replace(text, decimal, ".")


def _is_grouped(digits: str, mark: str) -> bool:
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+", digits) is not None


def _decimal_mark(text: Column, table: Table) -> str:
    """The mark of the first number that can be read one way only, such as 0,5 or 1,234.5."""
    doubt = None
    for (index, _), cell in np.ndenumerate(text):
        last = max(cell.rfind("."), cell.rfind(","))
        if last < 0 or not looks_like_number(cell):
            continue
        if not _is_grouped(cell, cell[last]):
            return str(cell[last])
        doubt = doubt or Unreadable(
            f"the {_MARK_NAMES[cell[last]]} in {brief(cell)!r} may mark decimals or thousands; "
            "name the decimal mark with --decimal , or --decimal .",
            table.row_number(index),
        )
    if doubt:
        raise doubt
    return "."
