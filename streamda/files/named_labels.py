"""A table that gives labels to pictures by name, such as Roboflow's _classes.csv."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from streamda.files.columns import label_column
from streamda.files.formats import read_table
from streamda.files.numbers import parse
from streamda.files.table import Table, Unreadable, blaming, fold, listing


def read_named_labels(path: Path, files: Sequence[Path], required: bool = True) -> dict[Path, str]:
    """The label of each of the files that the table names by its path, its name or its stem.

    Unless it is `required`, a table that does not hold names and labels gives none.
    """
    named = defaultdict(set)
    for file in files:
        for start in range(len(file.parts)):
            tail = Path(*file.parts[start:])
            named[_key(tail)].add(file)
            named[_key(tail.with_suffix(""))].add(file)
    named |= {_key(file): {file} for file in files}

    def meant(cell: object) -> Path | None:
        """A table that was made elsewhere may have more folders in front of a name."""
        parts = _key(cell).split("/")
        found = next(filter(None, (named.get("/".join(parts[n:])) for n in range(len(parts)))), ())
        return next(iter(found)) if len(found) == 1 else None

    with blaming(path):
        try:
            table = read_table(path, header=True, separators=",;\t|")
        except (Unreadable, UnicodeError):
            if required:
                raise
            return {}
        columns = {name: list(map(meant, cells)) for name, cells in table.columns.items()}
        names = max(columns, key=lambda name: len(set(columns[name])))
        del table.columns[names]
        labels = _labels(table, required) if any(columns[names]) else None
        if labels is None and required:
            raise Unreadable(
                "it needs a column with the pictures' names, and either one called `label` or one "
                "of zeros and ones for each class"
            )
        found: dict[Path, str] = {}
        for row, (picture, label) in enumerate(zip(columns[names], labels or [], strict=False)):
            if picture and label and found.setdefault(picture, label) != label:
                problem = f"it gives {picture} a second label; keep one of the two"
                raise Unreadable(problem, table.row_number(row))
        return found


def _key(path: object) -> str:
    return fold(str(path)).replace("\\", "/")


def _labels(table: Table, required: bool) -> list[str] | None:
    """From a column for each class, or from one column of labels."""
    values = {name: parse(cells) for name, cells in table.columns.items()}
    numbers = {name: set(cells[~np.isnan(cells)]) for name, cells in values.items()}
    marks = {name: values[name] == 1 for name in values if set() < numbers[name] <= {0, 1}}
    column = label_column(table) if len(marks) < max(len(values), 2) else []
    if column or (required and len(values) == 1 and not marks):
        return list(map(str, table.columns[(column or list(values))[0]]))
    if not marks or (len(marks) < len(values) and not required):
        return None
    marks.pop("Unlabeled", None)  # Roboflow's column for pictures that have no class
    labels = []
    for row, marked in enumerate(zip(*marks.values(), strict=True)):
        classes = [name for name, mark in zip(marks, marked, strict=True) if mark]
        if len(classes) > 1:
            problem = f"its picture has the classes {listing(classes)}, but may have only one"
            raise Unreadable(problem, table.row_number(row))
        labels.append("".join(classes))
    return labels
