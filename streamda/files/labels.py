"""A file's labels as class values, and how they meet a model's classes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from streamda.files.names import LABELS, fold, squeeze
from streamda.files.table import Column, Table, Unreadable, brief, listing

Label: TypeAlias = int | str | None  # None: the row has no label

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,17})([.,]0*)?|[-+]?\d\.\d+e\+0\d")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_TITLE_LINES = 8
_MISSING = {"na", "n/a", "nan", "null", "none"}


def read_labels(column: Column, table: Table) -> list[Label]:
    """All integers or all text, whichever way the format stored them."""
    if column.ndim > 1:
        one_hot = column.ndim == 2 and column.dtype.kind in "fiub" and np.isin(column, (0, 1)).all()
        if not one_hot or (column.sum(1) != 1).any():
            raise Unreadable(f"the labels have the shape {column.shape}; a row takes one label")
        column = column.argmax(1) + table.counts_from
    texts = [_text(cell, table.row_number(index)) for index, cell in enumerate(column.tolist())]
    distinct = Counter(text for text in texts if text)
    real = [text for text in distinct if fold(text) not in _MISSING]
    if all(_WHOLE.fullmatch(text) or _FRACTION.fullmatch(text) for text in real):
        numbers = {text: _whole(text) for text in real}
        for text, number in numbers.items():
            if number is None:
                raise Unreadable(
                    f"the label {brief(text)} is neither a whole number nor a name; "
                    "if the labels are elsewhere, say so with --labels",
                    table.row_number(texts.index(text)),
                )
        return [numbers.get(text) for text in texts]
    # `Busy` among many `busy` is the same class, under its commonest spelling.
    spelling = {fold(text): text for text, _ in reversed(distinct.most_common())}
    same = {text: spelling[fold(text)] for text in distinct}
    return [same.get(text) for text in texts]


def read_label_lines(lines: list[str], rows: int) -> list[Label] | None:
    """The labels of `rows` rows from a text with one on each line, or None if it is a table."""
    # Past the first line, only the plainest word is a header: `target` may well be a class.
    headers = [
        number
        for number, line in enumerate(lines[:_TITLE_LINES], 1)
        if squeeze(line) in (LABELS[0] if number > 1 else set().union(*LABELS))
    ]
    start = headers[0] if headers else 0
    cells = {number: line.strip().strip('"') for number, line in enumerate(lines, 1)}
    body = list(cells)[start:]
    if any(re.search(r"[,;\t]", cells[number]) for number in body):
        return None
    # An empty line is a row without a label, unless the file then has too many.
    if any(cells[number] for number in body[rows:]):
        body = [number for number in body if cells[number]]
    else:
        body = body[:rows]
    return read_labels(np.array([cells[n] for n in body], dtype=object), Table({}, lines=body))


def _text(cell: object, row: int) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, list | tuple | dict | np.ndarray):
        raise Unreadable("the label is a list, but a row takes one label", row)
    text = cell.decode() if isinstance(cell, bytes) else str(cell)
    return unicodedata.normalize("NFC", text).strip("\0").strip()


def _whole(text: str) -> int | None:
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() and abs(value) < 2**53 else None


def name_labels(
    labels: list[Label], classes: Sequence[str], counts_from: int
) -> tuple[list[Label], list[Label]]:
    """The labels as names and as numbers, given the names of the classes in order."""
    if any(isinstance(label, str) for label in labels):
        numbers = {fold(name): number for number, name in enumerate(classes, counts_from)}
        return labels, [label and numbers.get(fold(str(label)), label) for label in labels]
    used = {label for label in labels if isinstance(label, int)} - {-1}  # -1: no label
    fitting = [
        first
        for first in (counts_from, 1 - counts_from)
        if used <= set(range(first, first + len(classes)))
    ]
    if not fitting:
        raise Unreadable(
            f"the labels {listing(sorted(used))} do not number the {len(classes)} classes "
            f"{listing(classes)}; give one name for each with --classes"
        )
    named: dict[Label, str] = dict(enumerate(classes, fitting[0]))
    return [named.get(n) for n in labels], [n if n in named else None for n in labels]


def match_classes(labels: list[Label], classes: Sequence[Label]) -> dict[Label, int]:
    """For each label that names one of the classes, that class's place."""
    places = {fold(str(value)): place for place, value in enumerate(classes)}
    exact = {value: place for place, value in enumerate(classes)}
    return {
        label: exact.get(label, places[fold(str(label))])
        for label in set(labels) - {None}
        if fold(str(label)) in places
    }


def check_numbering(labels: list[Label], classes: Sequence[Label]) -> None:
    """Labels 1 to k against classes 0 to k - 1 would nearly all match, and all be wrong."""
    used = {label for label in labels if isinstance(label, int)}
    known = {int(str(value)) for value in classes if str(value).isdecimal()}
    if used and known and min(used) + min(known) == 1:
        shifted = {label + min(known) - min(used) for label in used}
        if shifted == known:
            raise Unreadable(
                f"its labels count from {min(used)}, but the model's classes from {min(known)}; "
                f"to pair them in order, add --classes {','.join(map(str, sorted(known)))}"
            )
