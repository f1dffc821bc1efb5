"""One way in for every feature file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamda.arrays import Indices, Matrix
from streamda.files import names, numbers, roles
from streamda.files.arrays import read_mat, read_npy, read_npz
from streamda.files.delimited import read_delimited
from streamda.files.labels import (
    Label,
    check_numbering,
    match_classes,
    name_labels,
    read_label_lines,
    read_labels,
)
from streamda.files.layout import Layout
from streamda.files.records import read_json_lines, read_parquet
from streamda.files.table import Table, Unreadable, listing

READERS: dict[str, Callable[[Path], Table]] = {
    ".npz": read_npz,
    ".npy": read_npy,
    ".mat": read_mat,
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
}
UNLABELLED = -1


@dataclass(frozen=True)
class Recording:
    """A file's vectors, in the file's order, and how they were found."""

    path: Path
    features: Matrix
    columns: tuple[str, ...] | None  # None when the file holds whole vectors, or has no header
    labels: list[Label]  # names, where the file or the user gives names
    numbered_labels: list[Label]  # the same, for a model that was fitted on numbers
    labels_file: Path | None
    origin: str  # where the features and the labels stand in the file
    notes: tuple[str, ...]  # what was left out or assumed

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def labelled(self) -> bool:
        return any(label is not None for label in self.labels)

    def class_numbers(self, classes: Sequence[Label]) -> Indices:
        """Each row's place in `classes`: len(classes) for another class, -1 for no label."""
        for labels in (self.labels, self.numbered_labels):
            places = match_classes(labels, classes)
            if places or not self.labelled:
                with _blaming(self.path):
                    check_numbering(labels, classes)
                places = {None: UNLABELLED, -1: UNLABELLED} | places
                return np.array([places.get(label, len(classes)) for label in labels])
        used = sorted(set(self.labels) - {None}, key=str)
        raise ValueError(
            f"{self.path}: none of its labels ({listing(used)}) is a class of the model "
            f"({listing(classes)}); name the classes 0, 1, ... in order with "
            "--classes A,B,..., or leave the labels out with --ignore NAME"
        )

    def labels_as(self, classes: Sequence[Label]) -> list[Label]:
        """The labels as a model spells them, and None where it has no such class."""
        spelled = dict(enumerate(classes))
        return [spelled.get(place) for place in self.class_numbers(classes).tolist()]

    def feedback(self, classes: Sequence[Label], share: float) -> list[Label] | None:
        """A share of the labels, as a model spells them, to learn from. None for a share of 0."""
        if share == 0:
            return None
        if not self.labelled:
            raise ValueError(f"{self.path} has no labels for --feedback; name them with --labels")
        # At random, since every n-th row may always be the same parking slot or lane.
        draws = np.random.default_rng(0).random(len(self.labels))
        labels = self.labels_as(classes)
        return [label if draw < share else None for label, draw in zip(labels, draws, strict=True)]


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
        table = _read_table(path)
        free = list(table.columns)
        _take(free, roles.matching(layout.ignore or (), free))
        class_list = _take(free, [n for n in free if _lists_classes(table, n)][:1])
        label_name, labels_file = _find_labels(path, table, free, layout, columns)
        _take(free, [label_name] if label_name else [])
        chosen = _take(free, _find_features(table, free, layout, width, columns))

        whole = len(chosen) == 1 and numbers.holds_vectors(table.columns[chosen[0]])
        if whole:
            features = numbers.from_vectors(table, chosen[0], width)
        else:
            features = numbers.from_columns(table, chosen, layout.decimal)
        labels: list[Label] = [None] * len(features)
        if label_name:
            labels = read_labels(table.columns[label_name], table)
    if labels_file:
        labels = _read_labels_file(labels_file, len(features))
    with _blaming(path):
        if whole and len(features) != len(labels) == features.shape[1]:
            features = np.ascontiguousarray(features.T)
            table.notes.append("took each column as a vector, since there is a label a column")
        _check_shape(table, features, width, whole)
        if len(labels) != len(features):
            where = f" in {labels_file}" if labels_file else ""
            raise Unreadable(f"{len(features)} rows, but {len(labels)} labels{where}")
        numbered = labels
        if layout.classes or class_list:
            given = layout.classes.split(",") if layout.classes else table.columns[class_list[0]]
            classes = [str(name).strip() for name in np.asarray(given).astype(str).ravel()]
            labels, numbered = name_labels(labels, classes, table.counts_from)

    named = table.named and not whole
    if free:
        table.notes.append(f"left out {'' if table.named else 'column '}{listing(free)}")
    if columns and not named:
        table.notes.append("its values have no names, so they were taken in the model's order")
    origin = f"features: {repr(chosen[0]) if whole else 'columns ' + listing(chosen, 4)}"
    if labels_file or label_name:
        origin += f"; labels: {labels_file or ('' if whole else 'column ') + repr(label_name)}"
    return Recording(
        path=path,
        features=features,
        columns=tuple(chosen) if named else None,
        labels=labels,
        numbered_labels=numbered,
        labels_file=labels_file,
        origin=origin,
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


def _read_table(path: Path) -> Table:
    if path.suffix.lower() not in READERS:
        raise Unreadable(f"a feature file's name ends in one of {', '.join(READERS)}")
    table = READERS[path.suffix.lower()](path)
    if not any(column.size for column in table.columns.values()):
        raise Unreadable("it has no rows")
    return table


def _take(free: list[str], taken: list[str]) -> list[str]:
    """Give columns a role, so that they cannot get a second one."""
    gone = set(taken)
    free[:] = [name for name in free if name not in gone]
    return taken


def _lists_classes(table: Table, name: str) -> bool:
    """An array of class names, as opposed to a column of labels that is called `classes`."""
    if names.squeeze(name) not in names.CLASSES:
        return False
    column = table.columns[name]
    return column.dtype.kind in "US" and len(np.unique(column)) == column.size


def _find_labels(
    path: Path, table: Table, free: list[str], layout: Layout, columns: Sequence[str] | None
) -> tuple[str | None, Path | None]:
    """The labels' column or the labels' file."""
    if layout.labels:
        if named := roles.matching([layout.labels], free):
            return named[0], None
        if Path(layout.labels).is_file():
            return None, Path(layout.labels)
        raise Unreadable(f"--labels {layout.labels} is neither a file nor one of {listing(free)}")
    features = {names.fold(name) for name in (*(columns or ()), *(layout.features or ()))}
    if found := roles.label_column(table, [n for n in free if names.fold(n) not in features]):
        return found, None
    beside = (path.with_suffix(f".labels{suffix}") for suffix in (".npy", ".txt", ".csv"))
    return None, next((file for file in beside if file.is_file()), None)


def _find_features(
    table: Table, free: list[str], layout: Layout, width: int | None, columns: Sequence[str] | None
) -> list[str]:
    if layout.features:
        chosen = roles.chosen_features(table, free, layout.features, columns)
    else:
        chosen = roles.features(table, free, width, columns)
    wanted = {names.fold(name) for name in chosen}
    twins = [name for name in free if names.fold(name) in wanted]
    if len(twins) > len(wanted):
        raise Unreadable("two of its feature columns differ only by letter case; rename one")
    return chosen


def _read_labels_file(path: Path, rows: int) -> list[Label]:
    with _blaming(path):
        if READERS.get(path.suffix.lower(), read_delimited) is read_delimited:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            if (labels := read_label_lines(lines, rows)) is not None:
                return labels
        table = _read_table(path)
        free = list(table.columns)
        name = free[0] if len(free) == 1 else roles.label_column(table, free)
        if name is None:
            raise Unreadable(f"none of {listing(free)} is clearly the label; call that one `label`")
        return read_labels(table.columns[name], table)


def _check_shape(table: Table, features: Matrix, width: int | None, whole: bool) -> None:
    values = features.shape[1]
    if features.size == 0 or values == 1 != width:
        raise Unreadable("the features must be a table, with one vector a row")
    if width is not None and values != width:
        hint = ""
        if not whole and values > width:
            hint = "; name other columns with --labels or --ignore (by number, without a header)"
        raise Unreadable(f"{values} values, but the model takes {width}{hint}", table.row_number(0))
