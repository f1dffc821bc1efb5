"""One way in for every feature file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from streamda.files.columns import feature_columns, label_column
from streamda.files.formats import read_table
from streamda.files.labels import Label, name_labels, read_labels, read_labels_file
from streamda.files.numbers import MISSING, from_columns, from_vectors, holds_vectors
from streamda.files.recording import Recording
from streamda.files.table import TEXT, Table, Unreadable, blaming, listing, matching, squeeze

Names: TypeAlias = Sequence[str]

_CLASSES = ("classes", "classnames", "labelnames", "targetnames")


@dataclass(frozen=True)
class Layout:
    """The reading options of `fit`, `send` and `replay`. What is None is taken from the file."""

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


def read_recordings(
    paths: Sequence[Path], layout: Layout, width: int | None = None, columns: Names | None = None
) -> Iterator[Recording]:
    """Each file in turn. Without a model, the first sets the width, and the first names stand."""
    if layout.labels and Path(layout.labels).is_file() and len(paths) > 1:
        raise ValueError(
            f"{layout.labels} cannot label {len(paths)} recordings; put the labels of "
            f"each beside it, as in {paths[0].with_suffix('.labels.txt')}"
        )
    has_model = width is not None
    for path in paths:
        recording = read_recording(path, layout, width, columns)
        if not has_model:
            width, columns = recording.features.shape[1], columns or recording.columns
        yield recording


def read_recording(
    path: Path, layout: Layout | None = None, width: int | None = None, columns: Names | None = None
) -> Recording:
    """Read a feature file for a model that takes `width` values, called `columns` if named.

    Raises ValueError, with the file, the row and the way out, rather than guess.
    """
    layout = layout or Layout()
    with blaming(path):
        table = read_table(path, layout.header)
        for name in matching(layout.ignore or (), table.columns):
            del table.columns[name]
        groups = _take_groups(table, layout.groups) if layout.groups else None
        refs = _take_texts(table, "refs")
        extractors = set(_take_texts(table, "extractor") or ())
        if len(extractors) > 1:
            raise Unreadable(f"it mixes the extractors {listing(sorted(extractors))}; split it")
        classes = layout.classes.split(",") if layout.classes else _take_classes(table)
        labels, labels_file = _take_labels(path, table, layout, columns or ())

        chosen = feature_columns(table, layout.features or (), width, columns or ())
        whole = len(chosen) == 1 and holds_vectors(table.columns[chosen[0]])
        if whole:
            features = from_vectors(table, chosen[0], width)
        else:
            features = from_columns(table, chosen, layout.decimal)
        rows, values = features.shape
        if labels_file:
            labels = read_labels_file(labels_file, rows)
        if whole and (rows != len(labels) == values if labels else values != width == rows):
            features, rows, values = np.ascontiguousarray(features.T), values, rows
            table.notes.append("took each column as a vector, since only that fits")

        if features.size == 0 or values == 1 != width:
            raise Unreadable("the features must be a table, with one vector a row")
        if width not in (None, values):
            problem = f"{values} values, but the model takes {width}{table.width_hint}"
            raise Unreadable(problem, table.row_number(0))
        for role, entries in {"labels": labels, "groups": groups, "refs": refs}.items():
            if entries and len(entries) != rows:
                raise Unreadable(f"{rows} rows, but {len(entries)} {role} in {table.roles[role]}")
        numbered = labels = labels or [None] * rows
        if classes:
            labels, numbered = name_labels(labels, classes, table.counts_from)

    names = tuple(chosen) if table.named and not whole else None
    for name in chosen:
        del table.columns[name]
    if table.columns:
        table.notes.append(f"left out {'' if table.named else 'column '}{listing(table.columns)}")
    if columns and not names:
        table.notes.append("its values have no names, so they were taken in the model's order")
    origin = f"features: {repr(chosen[0]) if whole else 'columns ' + listing(chosen, 4)}"
    origin += "".join(f"; {role}: '{place}'" for role, place in table.roles.items())
    extractor = next(iter(extractors), None)
    return Recording(
        path, features, labels, refs, groups, names, numbered, origin, table.notes, extractor
    )


def _take_groups(table: Table, wanted: str) -> list[str]:
    found = matching([wanted], table.columns)
    if not found or table.columns[found[0]].ndim > 1:
        raise Unreadable(f"--groups {wanted} is not one of the columns {listing(table.columns)}")
    groups = [str(cell).removesuffix(".0") for cell in table.take(found[0], "groups")]
    for index, group in enumerate(groups):
        if group in MISSING:
            raise Unreadable(f"{found[0]} is missing; fill in its group", table.row_number(index))
    return groups


def _take_texts(table: Table, role: str) -> list[str] | None:
    found = matching([role], table.columns)
    return [str(cell) for cell in table.take(found[0], role)] if found else None


def _take_classes(table: Table) -> list[str]:
    """An array of class names, as opposed to a column of labels that is called `classes`."""
    for name, cells in table.columns.items():
        if squeeze(name) in _CLASSES and cells.dtype == TEXT and len(set(cells.flat)) == cells.size:
            return list(table.take(name, "classes").flat)
    return []


def _take_labels(
    path: Path, table: Table, layout: Layout, known: Names
) -> tuple[list[Label], Path | None]:
    """The labels in the table, or else the file that holds them."""
    if layout.labels:
        found, files = matching([layout.labels], table.columns), [Path(layout.labels)]
    else:
        found = label_column(table, [*known, *(layout.features or ())])
        files = [path.with_suffix(f".labels{ending}") for ending in (".npy", ".txt", ".csv")]
    if found:
        return read_labels(table.take(found[0], "labels"), table), None
    for file in filter(Path.is_file, files):
        table.roles["labels"] = str(file)
        return [], file
    if layout.labels:
        problem = f"is neither a file nor one of {listing(table.columns)}"
        raise Unreadable(f"--labels {layout.labels} {problem}")
    return [], None
