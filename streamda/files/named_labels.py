"""Reads a table that gives labels to pictures by name, such as Roboflow's _classes.csv."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from streamda.files.columns import LABELS, label_column
from streamda.files.formats import read_table
from streamda.files.numbers import MISSING, is_number, parse
from streamda.files.table import Column, Table, Unreadable, blaming, fold, listing, squeeze

_SEPARATORS = ",;\t|"  # not a space, which a picture's name may hold


def read_named_labels(path: Path, files: Sequence[Path], required: bool = True) -> dict[Path, str]:
    """Return the label of each of the files that the table names by its path, name or stem.

    Unless it is `required`, a table that does not hold names and labels gives none.
    """
    named: dict[str, Path | None] = {}  # None for a name that several files share
    for file in files:
        for tail in {*_tails(file), *_tails(file.with_suffix(""))}:
            named[tail] = None if tail in named else file
    named |= {_tails(file)[0]: file for file in files}

    def meant(cell: object) -> Path | None:
        return next((named[tail] for tail in _tails(cell) if tail in named), None)

    def likeness(name: str) -> tuple[bool, int, bool]:
        """Rank a column as that of the names. Row numbers and classes may match 1.jpg too."""
        cells = set(map(str, table.columns[name]))
        is_other = _is_index(name) or squeeze(name) in LABELS[0]
        has_endings = any("." in cell and meant(cell) for cell in cells)
        return has_endings, len(set(map(meant, cells)) - {None}), not is_other

    with blaming(path):
        try:
            table = read_table(path, True, _SEPARATORS)
            if any("." in name and meant(name) for name in table.columns):
                table = read_table(path, False, _SEPARATORS)
        except (Unreadable, UnicodeError):
            if required:
                raise
            return {}
        table.columns = dict(zip(table.columns, table.as_written(*table.columns), strict=True))
        pictures = list(map(meant, table.take(max(table.columns, key=likeness))))
        if any(pictures) and not pictures[0]:
            _refuse_second_header(table)
        labels = _labels(table, required) if any(pictures) else []
        if required and not labels:
            raise Unreadable(
                "it needs a column with the pictures' names, and either one called `label` or one "
                "of zeros and ones for each class"
            )
        found: dict[Path, str] = {}
        for row, (picture, label) in enumerate(zip(pictures, labels, strict=False)):
            if picture and label and found.setdefault(picture, label) != label:
                problem = f"it gives {picture} a second label; keep one of the two"
                raise Unreadable(problem, table.row_number(row))
        return found


def _tails(path: object) -> list[str]:
    """Return a/b/c, b/c and c: a table that was made elsewhere may have more folders in a name."""
    parts = fold(str(path)).replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _is_index(name: str) -> bool:
    """Whether a column may hold the row numbers that pandas saves."""
    return fold(name) == "index" or fold(name).startswith("unnamed")


def _are_flags(values: Column) -> bool:
    return set() < set(values[~np.isnan(values)]) <= {0, 1}


def _refuse_second_header(table: Table) -> None:
    """Stop at words above columns of zeros and ones, since either row may name the classes."""
    tops = (str(cells[0]) for cells in table.columns.values() if _are_flags(parse(cells[1:])))
    if len(words := [top for top in tops if top not in MISSING and not is_number(top)]) > 1:
        problem = f"{listing(words)} is a second header; keep only the row that names the classes"
        raise Unreadable(problem, table.row_number(0))


def _labels(table: Table, required: bool) -> list[str]:
    """Read the labels from one column, or from a column of zeros and ones for each class."""
    values = {name: parse(cells) for name, cells in table.columns.items() if not _is_index(name)}
    marks = {name: x == 1 for name, x in values.items() if _are_flags(x)}
    # Among columns for classes, `target` and `Y` are classes too.
    only_classes = len(marks) == len(values) > 1 and LABELS[0].isdisjoint(map(squeeze, marks))
    column = [] if only_classes else label_column(table)
    if column or (required and len(values) == 1):
        return list(map(str, table.take((column or list(values))[0])))
    if len(marks) < 2 or (len(marks) < len(values) and not required):
        return []
    marks.pop("Unlabeled", None)  # Roboflow's column for pictures that have no class
    labels = []
    for row, marked in enumerate(zip(*marks.values(), strict=True)):
        classes = [name for name, mark in zip(marks, marked, strict=True) if mark]
        if len(classes) > 1:
            problem = f"its picture has the classes {listing(classes)}, but may have only one"
            raise Unreadable(problem, table.row_number(row))
        labels.append("".join(classes))
    return labels
