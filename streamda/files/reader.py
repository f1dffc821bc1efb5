"""Reads a feature file of any format into a `Recording`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from streamda.files.columns import feature_columns, label_column
from streamda.files.formats import read_table
from streamda.files.labels import name_labels, read_labels, read_labels_file
from streamda.files.numbers import MISSING, from_columns, from_vectors, holds_vectors
from streamda.files.recording import Recording
from streamda.files.table import TEXT, Table, Unreadable, blaming, listing, matching, squeeze

Names: TypeAlias = Sequence[str]

CLASSES = ("classes", "classnames", "labelnames", "targetnames")


@dataclass(frozen=True)
class Layout:
    """The reading options of `fit`, `send` and `replay`. An option left at None is detected."""

    features: Names | None = None  # names or patterns of the feature columns or array
    labels: str | None = None  # the label column or array, or a file of labels
    ignore: Names | None = None  # names or patterns of columns to leave out
    classes: str | None = None  # comma-separated names of the labels 0, 1, ...
    decimal: str | None = None  # the decimal mark of numbers written as text
    header: bool | None = None  # whether a text file's first row names its columns
    groups: str | None = None  # the column that says which camera each row is from

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}")

    @property
    def class_names(self) -> list[str]:
        return [name.strip() for name in self.classes.split(",")] if self.classes else []


def read_recording(
    path: Path, layout: Layout | None = None, width: int | None = None, columns: Names | None = None
) -> Recording:
    """Read a feature file for a model that takes `width` values, called `columns` if named.

    Raises ValueError, with the file, the row and the way out, rather than guess.
    """
    layout = layout or Layout()
    with blaming(path):
        table = read_table(path, layout.header)
        if unmatched := [x for x in layout.ignore or () if not matching([x], table.columns)]:
            table.notes.append(f"--ignore {listing(unmatched)} matches none of its columns")
        for name in matching(layout.ignore or (), table.columns):
            del table.columns[name]
        groups = _take_groups(table, layout.groups) if layout.groups else None
        refs, extractors = _take_texts(table, "refs"), set(_take_texts(table, "extractor") or ())
        if len(extractors) > 1:
            raise Unreadable(f"it mixes the extractors {listing(sorted(extractors))}; split it")
        classes = layout.class_names or _take_classes(table)
        place = _find_labels(path, table, layout, columns or ())
        labels = read_labels(table.take(place), table) if isinstance(place, str) else []

        chosen = feature_columns(table, layout.features or (), width, columns or ())
        if whole := len(chosen) == 1 and holds_vectors(table.columns[chosen[0]]):
            features = from_vectors(table, chosen[0], width)
        else:
            features = from_columns(table, chosen, layout.decimal)
        rows, values = features.shape
        if isinstance(place, Path):
            labels = read_labels_file(place, rows)
        if whole and (rows != len(labels) == values if labels else values != width == rows):
            features, rows, values = np.ascontiguousarray(features.T), values, rows
            table.notes.append("took each column as a vector, since only that fits")

        if features.size == 0 or values == 1 != width:
            raise Unreadable("the features must be a table, with one vector a row")
        if width not in (None, values):
            hint = table.hint if whole else "; name the other columns with --labels or --ignore"
            problem = f"{values} values, but the model takes {width}{hint}"
            raise Unreadable(problem, table.row_number(0))
        for role, entries in {f"labels in {place}": labels, "groups": groups, "refs": refs}.items():
            if entries and len(entries) != rows:
                raise Unreadable(f"{rows} rows, but {len(entries)} {role}")
        numbered = labels = labels or [None] * rows
        if classes:
            labels, numbered = name_labels(labels, classes, table.counts_from)

    names = tuple(chosen) if table.named and not whole else None
    if left_out := [name for name in table.columns if name not in chosen]:
        table.notes.append(f"left out {'' if table.named else 'column '}{listing(left_out)}")
    if columns and not names:
        table.notes.append("its values have no names, so they were taken in the model's order")
    origin = f"features: {repr(chosen[0]) if whole else 'columns ' + listing(chosen, 4)}"
    origin += f"; labels: '{place}'" if place else ""
    extractor = min(extractors, default=None)
    return Recording(
        path, features, labels, refs, groups, names, numbered, origin, table.notes, extractor
    )


def _take_texts(table: Table, wanted: str) -> list[str] | None:
    found = matching([wanted], table.columns)
    return list(map(str, table.take(found[0]))) if found else None


def _take_groups(table: Table, wanted: str) -> list[str]:
    if (groups := _take_texts(table, wanted)) is None:
        raise Unreadable(f"--groups {wanted} is not one of the columns {listing(table.columns)}")
    for index, group in enumerate(groups):
        if group in MISSING:
            raise Unreadable(f"{wanted} is missing; fill in its group", table.row_number(index))
    return [group.removesuffix(".0") for group in groups]


def _take_classes(table: Table) -> list[str]:
    """Take an array of class names, but not a column of labels that is called `classes`."""
    for name, cells in table.columns.items():
        if squeeze(name) in CLASSES and cells.dtype == TEXT and len(set(cells.flat)) == cells.size:
            return list(map(str.strip, table.columns.pop(name).flat))
    return []


def _find_labels(path: Path, table: Table, layout: Layout, known: Names) -> str | Path | None:
    """Return the name of the label column, or else the file that holds the labels."""
    if not layout.labels:
        found = label_column(table, [*known, *(layout.features or ())])
        beside = (path.with_suffix(f".labels{ending}") for ending in (".npy", ".txt", ".csv"))
        return found[0] if found else next(filter(Path.is_file, beside), None)
    if found := matching([layout.labels], table.columns):
        return found[0]
    if not Path(layout.labels).is_file():
        problem = f"is neither a file nor one of {listing(table.columns)}"
        raise Unreadable(f"--labels {layout.labels} {problem}")
    return Path(layout.labels)
