"""Reads each file format into a table, through that format's library."""

import json
import multiprocessing
import re
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import safetensors.numpy

from streamda.files.columns import FEATURES, LABELS
from streamda.files.delimited import read_delimited
from streamda.files.table import TEXT, Column, Table, Unreadable, check_size, squeeze

_LIBSVM_LINE = re.compile(rb"[-+.\d]+( +\d+:[-+.\de]+)+ *\r?\n")
_PICKLED = "Python objects, which are unsafe to load; save text with .astype(str)"


def read_table(path: Path, header: bool | None = None, separators: str = ",;\t| ") -> Table:
    """Read a file of any known format. `header` and `separators` apply to delimited text."""
    with path.open("rb") as file:  # libsvm has no ending of its own
        ending = ".libsvm" if _LIBSVM_LINE.match(file.read(10**6)) else path.suffix.lower()
    if ending in _CONVERSIONS:
        line = _CONVERSIONS[ending].format(old=str(path), new=str(path.with_suffix("")))
        raise Unreadable(f'{ending} files are not read; convert it with: python -c "{line}"')
    if ending not in ENDINGS:
        raise Unreadable(f"a feature file's name ends in one of {', '.join(ENDINGS)}")
    check_size([path.stat().st_size], 4 if ending in (*DELIMITED, ".jsonl", ".ndjson") else 1)
    if ending in DELIMITED:
        return read_delimited(path, header, separators)
    try:
        with warnings.catch_warnings(action="ignore"):
            table = _READERS[ending](path)
        table.columns = {name: _column(cells) for name, cells in table.columns.items()}
    except (Unreadable, ImportError):
        raise
    except Exception as error:  # none of these libraries has one error for a damaged file
        cause = str(error) or "it ends early"
        raise Unreadable(f"not a readable {ending} file ({cause})") from None
    if not any(column.size for column in table.columns.values()):
        raise Unreadable("it has no rows")
    return table


def _column(cells: Column) -> Column:
    """Make an array of numbers, of lists, or of text in which a missing value is empty."""
    check_size(cells.shape, 4)
    cells = np.atleast_1d(cells[:, 0] if cells.shape[1:] == (1,) else cells)
    if cells.dtype.kind == "O":
        kinds = set(map(type, cells))
        if kinds & {list, np.ndarray}:
            return cells
        if kinds == {float}:
            return cells.astype(float)
        cells = np.where(np.equal(cells, np.array(None)), "", cells)
    return cells if cells.dtype.kind in "fiubcV" else cells.astype(TEXT)


def _fields(array: Column) -> Table:
    return Table({name: array[name] for name in array.dtype.names or ()} or {"features": array})


def _read_npy(path: Path) -> Table:
    with path.open("rb") as file:
        return _fields(np.lib.format.read_array(file))


def _read_npz(path: Path) -> Table:
    table = Table({})
    with ZipFile(path) as zipped, np.load(path) as archive:
        check_size([sum(member.file_size for member in zipped.infolist())], 1)
        for name in archive:
            try:
                table.columns[name] = np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                if squeeze(name) in FEATURES.union(*LABELS, ["classes"]):
                    raise Unreadable(f"{name} holds {_PICKLED}") from None
                table.notes.append(f"skipped {name}, which holds {_PICKLED}")
    return table


def _read_mat(path: Path) -> Table:
    # scipy's reader trusts a file's type codes, and crashes the process on a damaged one.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return Table(pool.submit(_mat_variables, path).result(), counts_from=1)


def _mat_variables(path: Path) -> dict[str, Column]:
    from scipy import io, sparse

    if io.matlab.matfile_version(path)[0] == 2:
        raise Unreadable("MATLAB's format 7.3 is not read; save it with the option -v7")
    variables, entries = {}, io.whosmat(path)
    for name, shape, kind in entries:
        check_size(shape)
        if kind not in ("struct", "object"):
            array = io.loadmat(path, variable_names=[name], squeeze_me=True)[name]
            if kind == "cell":  # an empty cell is MATLAB's missing value
                array = np.fromiter((c if np.size(c) else None for c in np.ravel(array)), object)
            variables[name] = array.toarray() if sparse.issparse(array) else np.asarray(array)
    if entries and not variables:
        raise Unreadable(f"its arrays are inside {entries[0][0]}; save it with the option -struct")
    return variables


def _read_parquet(path: Path) -> Table:
    from pyarrow import duration, parquet, timestamp, types

    file = parquet.ParquetFile(path)
    groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    check_size([sum(abs(c.num_values) * 8 + abs(c.total_uncompressed_size) for c in chunks)], 1)
    content = file.read().flatten()
    content.validate(full=True)
    table = Table({})
    for name, cells in zip(content.column_names, content.columns, strict=True):
        if types.is_timestamp(cells.type):  # Without pandas, Python's times have no nanoseconds.
            cells = cells.cast(timestamp("us", cells.type.tz), safe=False)
        elif types.is_duration(cells.type):
            cells = cells.cast(duration("us"), safe=False)
        # to_numpy() is fast, but drops a time's zone, and gives a categorical's nulls a category.
        plain = not cells.null_count and not types.is_temporal(cells.type)
        table.columns[name] = cells.to_numpy() if plain else np.fromiter(cells.to_pylist(), object)
    return table


def _read_json_lines(path: Path) -> Table:
    records = {}
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    records[number] = dict(_flatten(json.loads(line)))
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", error)
                raise Unreadable(f"not a record of JSON Lines ({problem})", number) from None
    keys = dict.fromkeys(key for record in records.values() for key in record)
    check_size([len(records), len(keys)])
    columns = {key: np.fromiter((r.get(key) for r in records.values()), object) for key in keys}
    return Table(columns, lines=list(records))


def _flatten(value: Any, *keys: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(inner, *keys, key)
    else:
        yield ".".join(keys) or "features", value


def _read_libsvm(path: Path) -> Table:
    from sklearn.datasets import load_svmlight_file

    features, labels = load_svmlight_file(path, dtype=np.float32)
    check_size(features.shape)
    hint = "; libsvm omits zeros, so write the first and the last index in one row even if 0"
    return Table({"features": features.toarray(), "labels": labels}, hint=hint)


def _read_arff(path: Path) -> Table:
    from scipy.io import arff

    with path.open(encoding="utf-8-sig") as file:
        return _fields(arff.loadarff(file)[0])


_READERS: dict[str, Callable[[Path], Table]] = {
    ".npz": _read_npz,
    ".npy": _read_npy,
    ".mat": _read_mat,
    ".parquet": _read_parquet,
    ".safetensors": lambda path: Table(safetensors.numpy.load_file(path)),
    ".arff": _read_arff,
    **dict.fromkeys([".jsonl", ".ndjson"], _read_json_lines),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], _read_libsvm),
}
DELIMITED = (".csv", ".tsv", ".txt", ".data", ".dat")
ENDINGS = (*_READERS, *DELIMITED)

_FROM_SHEET = "import pandas; pandas.read_excel({old!r}).to_csv({new!r} + '.csv', index=False)"
_FROM_HDF5 = "import h5py, numpy; numpy.savez({new!r}, **h5py.File({old!r}))"
_FROM_TORCH = (
    "import numpy, torch; saved = torch.load({old!r}, 'cpu', weights_only=True); "
    "numpy.savez({new!r}, **saved if isinstance(saved, dict) else dict(features=saved))"
)
_CONVERSIONS = {
    **dict.fromkeys([".xlsx", ".xls", ".ods"], _FROM_SHEET),
    **dict.fromkeys([".h5", ".hdf5"], _FROM_HDF5),
    **dict.fromkeys([".pt", ".pth"], _FROM_TORCH),
}
