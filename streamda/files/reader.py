"""One way in for every feature file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamda.files import numbers
from streamda.files.columns import feature_columns, label_column, matching
from streamda.files.formats import read_table
from streamda.files.labels import name_labels, read_labels, read_labels_file
from streamda.files.recording import Recording
from streamda.files.table import TEXT, Table, Unreadable, listing, squeeze

_CLASSES = ("classes", "classnames", "labelnames", "targetnames")
_REFS = ("ref", "path", "filepath", "imagepath", "filename", "file", "image", "id", "uuid")


@dataclass(frozen=True)
class Layout:
    """The reading options of `fit`, `send` and `replay`. What is None is taken from the file."""

    features: Sequence[str] | None = None  # names or patterns of the feature columns or array
    labels: str | None = None  # the label column or array, or a file of labels
    ignore: Sequence[str] | None = None  # names or patterns of columns to leave out
    classes: str | None = None  # comma-separated names of the labels 0, 1, ...
    decimal: str | None = None  # the decimal mark of numbers written as text
    header: bool | None = None  # whether a text file's first row names its columns
    groups: str | None = None  # the column that says which camera each row is from

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}")


def read_recordings(
    paths: Sequence[Path],
    layout: Layout,
    *,
    width: int | None = None,
    columns: Sequence[str] | None = None,
) -> Iterator[Recording]:
    """Each file in turn. Without a model, the first one sets the width and the columns."""
    for path in paths:
        path.stat()  # a misspelt last file should not cost the whole run
    for path in paths:
        recording = read_recording(path, layout, width=width, columns=columns)
        if layout.labels and recording.labels_file and len(paths) > 1:
            raise ValueError(
                f"{layout.labels} cannot label {len(paths)} recordings; put the labels of "
                f"each beside it, as in {path.with_suffix('.labels.txt')}"
            )
        if width is None:
            width, columns = recording.features.shape[1], recording.columns
        yield recording


def read_recording(
    path: Path,
    layout: Layout | None = None,
    *,
    width: int | None = None,
    columns: Sequence[str] | None = None,
) -> Recording:
    """Read a feature file for a model that takes `width` values, called `columns` if named.

    Raises ValueError, with the file, the row and the way out, rather than guess.
    """
    layout = layout or Layout()
    with _blaming(path):
        table = read_table(path, layout.header)
        free = list(table.columns)
        _take(free, matching(layout.ignore or (), free))
        groups = _groups(table, free, layout.groups) if layout.groups else None
        classes = layout.classes.split(",") if layout.classes else _class_names(table, free)
        label_name, labels_file = _find_labels(path, table, free, layout, columns or ())
        chosen = feature_columns(table, free, layout.features or (), width, columns or ())
        _take(free, chosen)

        whole = len(chosen) == 1 and numbers.holds_vectors(table.columns[chosen[0]])
        if whole:
            features = numbers.from_vectors(table, chosen[0], width)
        else:
            features = numbers.from_columns(table, chosen, layout.decimal)
        labels = read_labels(table.columns[label_name], table) if label_name else []
        if labels_file:
            with _blaming(labels_file):
                labels = read_labels_file(labels_file, len(features))
        rows, values = features.shape
        if whole and (rows != len(labels) == values if labels else values != width == rows):
            features, rows, values = np.ascontiguousarray(features.T), values, rows
            table.notes.append("took each column as a vector, since only that fits")

        if features.size == 0 or values == 1 != width:
            raise Unreadable("the features must be a table, with one vector a row")
        if width not in (None, values):
            problem = f"{values} values, but the model takes {width}{table.width_hint}"
            raise Unreadable(problem, table.row_number(0))
        for entries, kind in ((labels, "labels"), (groups, "groups")):
            if entries and len(entries) != rows:
                where = f" in {labels_file}" if labels_file and entries is labels else ""
                raise Unreadable(f"{rows} rows, but {len(entries)} {kind}{where}")
        numbered = labels = labels or [None] * rows
        if classes:
            labels, numbered = name_labels(labels, [c.strip() for c in classes], table.counts_from)

    ref_name = _ref_column(table, free, rows)
    names = tuple(chosen) if table.named and not whole else None
    if free:
        table.notes.append(f"left out {'' if table.named else 'column '}{listing(free)}")
    if columns and not names:
        table.notes.append("its values have no names, so they were taken in the model's order")
    places = {"labels": labels_file or label_name, "groups": layout.groups, "refs": ref_name}
    origin = f"features: {repr(chosen[0]) if whole else 'columns ' + listing(chosen, 4)}"
    return Recording(
        path=path,
        features=features,
        labels=labels,
        refs=table.columns[ref_name].astype(TEXT).tolist() if ref_name else None,
        groups=groups,
        columns=names,
        numbered_labels=numbered,
        labels_file=labels_file,
        origin=origin + "".join(f"; {role}: '{place}'" for role, place in places.items() if place),
        notes=tuple(table.notes),
    )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        place = f"{path}, row {error.row}" if error.row else path
        raise ValueError(f"{place}: {error}") from None
    except UnicodeError:
        raise ValueError(f"{path}: its text is not UTF-8; save it again as UTF-8") from None


def _take(free: list[str], taken: list[str]) -> str | None:
    """Give columns a role, so that they cannot get a second one. Returns the first."""
    gone = set(taken)
    free[:] = [name for name in free if name not in gone]
    return taken[0] if taken else None


def _groups(table: Table, free: list[str], wanted: str) -> list[str]:
    name = _take(free, matching([wanted], free)[:1])
    if name is None or table.columns[name].ndim > 1:
        raise Unreadable(f"--groups {wanted} is not one of the columns {listing(free)}")
    groups = [str(cell).removesuffix(".0") for cell in table.columns[name]]
    for index, group in enumerate(groups):
        if group in numbers.MISSING:
            raise Unreadable(f"{name} is missing; fill in its group", table.row_number(index))
    return groups


def _class_names(table: Table, free: list[str]) -> list[str]:
    """An array of class names, as opposed to a column of labels that is called `classes`."""
    for name in free:
        cells = table.columns[name].ravel()
        if squeeze(name) in _CLASSES and cells.dtype == TEXT and len(set(cells)) == len(cells):
            _take(free, [name])
            return list(cells)
    return []


def _find_labels(
    path: Path, table: Table, free: list[str], layout: Layout, known: Sequence[str]
) -> tuple[str | None, Path | None]:
    """The labels' column or the labels' file."""
    if layout.labels:
        name = _take(free, matching([layout.labels], free)[:1])
        if not name and not Path(layout.labels).is_file():
            problem = f"is neither a file nor one of {listing(free)}"
            raise Unreadable(f"--labels {layout.labels} {problem}")
        return name, None if name else Path(layout.labels)
    features = {squeeze(name) for name in (*known, *(layout.features or ()))}
    if name := label_column(table, [name for name in free if squeeze(name) not in features]):
        return _take(free, [name]), None
    beside = (path.with_suffix(f".labels{ending}") for ending in (".npy", ".txt", ".csv"))
    return None, next((file for file in beside if file.is_file()), None)


def _ref_column(table: Table, free: list[str], rows: int) -> str | None:
    """A path or an id that tells each row from the others."""
    usual = (name for word in _REFS for name in free if squeeze(name) in (word, f"{word}s"))
    for name in usual:
        cells = table.columns[name]
        if cells.shape == (rows,) and len(set(map(str, cells)) - numbers.MISSING) == rows:
            return _take(free, [name])
    return None
