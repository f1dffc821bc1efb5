"""A table that gives labels to pictures by name, such as Roboflow's _classes.csv."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from streamda.files.columns import LABELS, label_column
from streamda.files.formats import read_table
from streamda.files.numbers import parse
from streamda.files.table import Table, Unreadable, blaming, fold, listing, squeeze

_SEPARATORS = ",;\t|"  # not a space, which a picture's name may hold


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

    def is_full_name(cell: object) -> bool:
        return bool((file := meant(cell)) and _key(cell).endswith(_key(file.name)))

    def likeness(name: str) -> tuple[bool, int, bool]:
        """Rank a column as that of the names. Row numbers and classes may match 1.jpg too."""
        cells = set(map(str, table.columns[name]))
        is_other = _is_index(name) or squeeze(name) in LABELS[0]
        return any(map(is_full_name, cells)), len(set(map(meant, cells)) - {None}), not is_other

    with blaming(path):
        try:
            table = read_table(path, True, _SEPARATORS)
            if any(map(is_full_name, table.columns)):
                table = read_table(path, False, _SEPARATORS)
        except (Unreadable, UnicodeError):
            if required:
                raise
            return {}
        pictures = list(map(meant, table.columns.pop(max(table.columns, key=likeness))))
        labels = _labels(table, required) if any(pictures) else None
        if labels is None and required:
            raise Unreadable(
                "it needs a column with the pictures' names, and either one called `label` or one "
                "of zeros and ones for each class"
            )
        found: dict[Path, str] = {}
        for row, (picture, label) in enumerate(zip(pictures, labels or [], strict=False)):
            if picture and label and found.setdefault(picture, label) != label:
                problem = f"it gives {picture} a second label; keep one of the two"
                raise Unreadable(problem, table.row_number(row))
        return found


def _key(path: object) -> str:
    return fold(str(path)).replace("\\", "/")


def _is_index(name: str) -> bool:
    """Whether a column holds the row numbers that pandas saves."""
    return fold(name) == "index" or fold(name).startswith("unnamed")


def _labels(table: Table, required: bool) -> list[str] | None:
    """Read the labels from one column, or from a column of zeros and ones for each class."""
    values = {name: parse(cells) for name, cells in table.columns.items() if not _is_index(name)}
    numbers = {name: set(cells[~np.isnan(cells)]) for name, cells in values.items()}
    marks = {name: values[name] == 1 for name in values if set() < numbers[name] <= {0, 1}}
    # Among columns for classes, `target` and `Y` are classes too.
    only_classes = len(marks) == len(values) > 1 and LABELS[0].isdisjoint(map(squeeze, marks))
    column = [] if only_classes else label_column(table)
    if column or (required and len(values) == 1):
        return list(map(str, table.columns[(column or list(values))[0]]))
    if len(marks) < 2 or (len(marks) < len(values) and not required):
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
