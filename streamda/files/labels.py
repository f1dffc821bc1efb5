"""Reads labels from a column, or from a file of their own."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

import numpy as np

from streamda.files.columns import LABELS, label_column, repeats
from streamda.files.formats import DELIMITED, read_table
from streamda.files.numbers import MAYBE_MISSING, MISSING
from streamda.files.table import TEXT, Column, Table, Unreadable, blaming, fold, listing, squeeze

Label: TypeAlias = int | str | None  # None: the row has no label

_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,17}|\d*[.,]\d+([eE][-+]?\d+)?)\.?")  # 007 is a name
_SEPARATOR = re.compile(r"[,;\t]")
_TITLE_LINES = 8
_ABSENT = {fold(text) for text in MISSING | MAYBE_MISSING} - {"-1"}  # among numbers


def read_labels(column: Column, table: Table) -> list[Label]:
    """Return all integers or all text, whichever way the format stored them.

    Fractions, such as doses, are names. They must recur unless they were saved as text, since a
    column of measurements is otherwise the likelier reading.
    """
    if column.ndim == 2 and np.isin(column, (0, 1)).all() and (column.sum(1) <= 1).all():
        column = np.where(column.any(1), column.argmax(1) + table.counts_from, np.nan)  # one-hot
    if column.ndim > 1 or column.dtype.kind == "O":
        raise Unreadable("its labels are lists, but a row takes one label")
    cells = (str(cell).replace("\u00a0", " ") for cell in column.tolist())
    texts = [normalize("NFC", cell).strip("\0").strip() for cell in cells]
    real = [text for text in dict.fromkeys(texts) if fold(text) not in _ABSENT]
    if not all(map(is_numeral, real)):
        return [None if text in MISSING else text for text in texts]
    values = {x: int(x) if x.isdecimal() else float(x.replace(",", ".").rstrip(".")) for x in real}
    whole = {text: int(value) for text, value in values.items() if value % 1 == 0}
    if not (fractions := [text for text in texts if text in values and text not in whole]):
        return [whole.get(text) for text in texts]
    is_float = column.dtype.kind == "f"
    if (is_float or table.lines) and not repeats(np.array(fractions)):
        raise Unreadable(
            f"the label {fractions[0]:.40} is neither a whole number nor a name that recurs; "
            "if the labels are elsewhere, say so with --labels",
            table.row_number(texts.index(fractions[0])),
        )
    # A float32 is named by its own shortest digits: 0.1, and not 0.10000000149.
    names = {x: str(whole.get(x, column.dtype.type(x) if is_float else x)) for x in real}
    return [names.get(text) for text in texts]


def is_numeral(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def read_labels_file(path: Path, rows: int) -> list[Label]:
    """Read the labels of `rows` rows, from a file with one on each line or in a column."""
    with blaming(path):
        lines = path.read_text("utf-8-sig").splitlines() if path.suffix.lower() in DELIMITED else []
        header = _header_line(lines, rows)
        if lines and not _has_columns(lines, header):
            rest = enumerate(lines[header:], header + 1)
            cells = {number: line.lstrip(' "').rstrip(' ",;\t') for number, line in rest}
            # An empty line is a row without a label, unless the file then has too many.
            filled = [number for number in cells if cells[number]]
            kept = filled if max(filled, default=0) > header + rows else list(cells)[:rows]
            return read_labels(np.array([cells[n] for n in kept], TEXT), Table({}, lines=kept))

        table = read_table(path, header=header > 0, separators=",;\t")
        names = list(table.columns)
        if len(names) > 1:
            repeating = [name for name in names if repeats(table.columns[name])]
            names = label_column(table) if table.named else repeating
        if len(names) != 1:
            raise Unreadable("no column is clearly the label; give that one the header `label`")
        return read_labels(table.take(names[0]), table)


def _header_line(lines: list[str], rows: int) -> int:
    """Return the number of the line that is the header of a file of labels, or 0."""
    for number, line in reversed(list(enumerate(lines[:_TITLE_LINES], 1))):
        # Past the first line, only the plainest word is a header: `target` may be a class.
        usual = LABELS[0] if number > 1 else set().union(*LABELS)
        if usual & set(map(squeeze, _SEPARATOR.split(line))) and lines.count(line) == 1:
            return number
    # Any other word is a header if only numbers follow it, and those suffice for all rows.
    cells = [line.strip(' ",;\t') for line in lines]
    numbers = {n for n, cell in enumerate(cells, 1) if is_numeral(cell) and "," not in cell}
    words = {n for n, cell in enumerate(cells, 1) if fold(cell) not in _ABSENT} - numbers
    last = max(words, default=0)
    return last if numbers and last < min(numbers) and max(numbers) >= last + rows else 0


def _has_columns(lines: list[str], header: int) -> bool:
    """Whether commas separate columns, or belong to labels. `header` is a line's number, or 0."""
    lines = list(filter(str.strip, lines[max(header - 1, 0) :]))
    if not any(_SEPARATOR.search(line.rstrip(" ,;\t")) for line in lines):
        return False  # A spreadsheet may end every line with a separator.
    if header:
        return bool(_SEPARATOR.search(lines[0]))
    # A comma in a name has a space after it, and one that a program wrote between columns has not.
    if all(re.search("\t|,(?! )", line) for line in lines):
        return True
    separated = list(filter(_SEPARATOR.search, lines))
    if len(separated) < len(lines) and all(", " in line for line in separated):
        return False
    # Labels recur, but a table's rows each have a name or a number of their own.
    return 2 * len(set(separated)) > len(lines)


def name_labels(
    labels: list[Label], classes: Sequence[str], counts_from: int
) -> tuple[list[Label], list[Label]]:
    """Return the labels as names and as numbers, given the names of the classes in order."""
    if any(isinstance(label, str) for label in labels):
        numbers = {fold(name): number for number, name in enumerate(classes, counts_from)}
        return labels, [label and numbers.get(fold(str(label)), label) for label in labels]
    used = set(labels) - {None, -1}
    for first in (counts_from, 1 - counts_from):
        named: dict[Label, str] = dict(enumerate(classes, first))
        if used <= set(named):
            return [named.get(n) for n in labels], [n if n in named else None for n in labels]
    raise Unreadable(
        f"the labels {listing(sorted(used, key=str))} do not number the {len(classes)} classes "
        f"{listing(classes)}; give one name for each with --classes"
    )
