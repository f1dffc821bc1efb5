"""Writes reviews and labels as CSV for a spreadsheet, and reads the answers back."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamda.files.table import Unreadable, blaming, fold
from streamda.inputs import REF_CHARACTERS, Label
from streamda.labelling import AuditItem, GivenLabel, ReviewItem

WITHDRAW = "-"
MAX_BYTES = 64 << 20
_TITLE_LINES = 20
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
# Quotation marks do not stop a spreadsheet from running a formula, or from saving 007 as 7 and
# 1-2 as a date. An apostrophe does. Short whole numbers come back as they were.
_AT_RISK = re.compile(
    rf"""(?!(0|[1-9][0-9]{{0,10}})\Z)
    ([\s'=+@-].* | .*\s | true | false | (?=.*\d)([\W\d] | [etz] | [ap]m | {_MONTH})+)""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


class Line(NamedTuple):
    """A row of the file whose label is filled in."""

    number: int
    stream: str
    ref: str
    label: str
    id: str  # the row's id if the file has one that goes with the ref, and else the ref


def write_sheet(path: Path, items: Sequence[ReviewItem]) -> None:
    rows = [[x.stream, x.ref, x.label, round(x.confidence, 3), "", x.id] for x in items]
    _write(path, ["stream", "ref", "predicted", "confidence", "label", "id"], rows)


def write_audit(path: Path, items: Sequence[AuditItem]) -> None:
    rows = [[x.stream, x.ref, *x.choices, "", x.id] for x in items]
    _write(path, ["stream", "ref", "either", "or", "label", "id"], rows)


def write_labels(path: Path, labels: Sequence[GivenLabel]) -> None:
    """List labels. The column `label` is empty, so that sending changes only what is filled in."""
    rows = []
    for x in labels:
        time = x.time and datetime.fromtimestamp(int(x.time), UTC)
        in_use = "yes" if x.in_use else "no"
        rows.append([x.stream, x.ref, x.label, "", time, x.key, x.origin, in_use, x.id])
    _write(path, ["stream", "ref", "given", "label", "time", "key", "origin", "in_use", "id"], rows)


def _write(path: Path, header: list[str], rows: Sequence[Sequence[object]]) -> None:
    # Excel needs the mark to read anything but ASCII, and other programs trip over it.
    encoding = "utf-8" if str(rows).isascii() else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        # Text is always quoted, so that a spreadsheet which splits at semicolons keeps it whole.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_guarded, row) for row in [header, *rows])


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, int | str) and _AT_RISK.fullmatch(str(cell)) else cell


def read_sheet(path: Path, stream: str | None = None) -> list[Line]:
    """Read the rows that have a label. `stream` is for rows that name none."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES >> 20} MiB; split it")
    with blaming(path), path.open(encoding="utf-8-sig", newline="") as file:
        top, separator, names = _header(file)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        found: dict[tuple[str, str], Line] = {}
        try:
            for cells in reader:
                if any(cells[len(names) :]):
                    raise csv.Error(f"{len(cells)} values, but the header has {len(names)}")
                texts = (cell[1:] if cell.startswith("'") else cell.strip() for cell in cells)
                row = defaultdict(str, zip(names, texts, strict=False))
                named, ref = row["stream"] or stream or "", row["ref"]
                id = row["id"] if row["id"][:-8] == f"{ref[: REF_CHARACTERS - 9]}#" else ref
                line = Line(top + reader.line_num, named, ref, row["label"], id)
                if line.label and list(map(fold, cells)) != names:  # joined files repeat a header
                    _check(line, found.setdefault((named, id), line))
        except csv.Error as error:
            raise Unreadable(str(error), top + reader.line_num) from None
    return list(found.values())


def class_meant(text: str, classes: Iterable[Label]) -> Label | None:
    """Return the one class that typed text can mean, None to withdraw a label, or else the text."""
    names = {str(name): name for name in classes}
    if text in names:
        return names[text]
    alike = [name for spelled, name in names.items() if _loosely(spelled) == _loosely(text)]
    return alike[0] if len(alike) == 1 else None if text == WITHDRAW else text


def _header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Read up to the header, and return its line number, its separator and its names."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t|":
            names = [fold(cell.strip(' "\r\n')) for cell in line.split(separator)]
            if names.count("ref") == names.count("label") == 1 >= names.count("stream"):
                return number, separator, names
    raise Unreadable("it needs one column called `ref` and one called `label`")


def _check(line: Line, first: Line) -> None:
    if not line.ref:
        raise csv.Error("it has a label, but no ref")
    if not line.stream:
        raise csv.Error("it names no stream; add a column `stream`, or pass --stream ID")
    if line.label != first.label:
        raise csv.Error(f"row {first.number} gives this ref another label; keep one of the two")


def _loosely(text: str) -> str | float:
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return fold(text)
