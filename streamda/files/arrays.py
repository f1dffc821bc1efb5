"""NumPy's and MATLAB's files, whose arrays become a table's columns."""

import math
import multiprocessing
import sys
import tokenize
import warnings
import zipfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from streamda.files import names
from streamda.files.table import Column, Table, Unreadable, check_size

_PICKLED = "Python objects, which are unsafe to load; save text with .astype(str)"
# numpy parses a header as Python source, so a damaged one fails in many ways.
_DAMAGED = (ValueError, EOFError, TypeError, SyntaxError, OverflowError, tokenize.TokenError)


def read_npy(path: Path) -> Table:
    with path.open("rb") as file:
        array = _read_array(file, path.stat().st_size)
    if array is None:
        raise Unreadable(f"it holds {_PICKLED}")
    if array.dtype.names:
        return Table({name: _column(array[name]) for name in array.dtype.names})
    return Table({"features": _column(array)})


def read_npz(path: Path) -> Table:
    table = Table({})
    needed = names.FEATURES.union(names.CLASSES, *names.LABELS)
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
            check_size([sum(member.file_size for member in members)], 1)
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as content:
                    array = _read_array(content, member.file_size)
                if array is not None:
                    table.columns[name] = _column(array)
                elif names.squeeze(name) in needed:
                    raise Unreadable(f"{name} holds {_PICKLED}")
                else:
                    table.notes.append(f"skipped {name}, which holds {_PICKLED}")
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise Unreadable(f"not a readable .npz file ({error})") from None
    return table


def _read_array(file: IO[bytes], size: int) -> Column | None:
    """One array in the .npy format, or None if only pickle could read it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            first_version = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            if dtype.hasobject:
                return None
            check_size(shape, max(4, dtype.itemsize))
            if math.prod(shape) * dtype.itemsize > size - file.tell():
                raise Unreadable(f"it declares an array of shape {shape}, but is cut short")
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)
    except Unreadable:
        raise
    except _DAMAGED as error:
        raise Unreadable(f"not a readable NumPy array ({error})") from None


def read_mat(path: Path) -> Table:
    path.open("rb").close()  # a missing file gets the usual message
    # scipy's reader trusts a file's type codes, and crashes the process on a damaged one.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return Table(pool.submit(_mat_variables, path).result(), counts_from=1)
        except BrokenProcessPool:
            raise Unreadable("not a readable .mat file (it is damaged)") from None


def _mat_variables(path: Path) -> dict[str, Column]:
    from scipy import io, sparse

    try:
        entries = io.whosmat(path)
        declared = [entry for entry in entries if entry[2] not in ("struct", "object")]
        if entries and not declared:
            raise Unreadable(
                f"its arrays are inside {entries[0][0]}; save them with the option -struct"
            )
        for _, shape, _ in declared:
            check_size(shape)
        content = io.loadmat(path, variable_names=[name for name, _, _ in declared])
        variables = {}
        for name, _, kind in declared:
            array = content[name].toarray() if sparse.issparse(content[name]) else content[name]
            if kind == "cell":
                array = np.array([str(np.squeeze(cell)) for cell in array.ravel()])
            # MATLAB has no one-dimensional arrays.
            variables[name] = _column(array.ravel() if array.shape[:1] == (1,) else array)
    except Unreadable:
        raise
    except NotImplementedError:
        raise Unreadable("MATLAB's format 7.3 is not read; save it with the option -v7") from None
    except Exception as error:  # scipy has no one error for a damaged file
        raise Unreadable(f"not a readable .mat file ({error})") from None
    return variables


def _column(array: Column) -> Column:
    array = np.atleast_1d(array)
    if array.dtype.kind == "U" and array.size:
        # numpy would hand such code points to Python unchecked, as strings that break it.
        codes = np.frombuffer(array.tobytes(), array.dtype.str[0] + "u4")
        if (codes > sys.maxunicode).any():
            raise Unreadable("its text is damaged")
    return array[:, 0] if array.shape[1:] == (1,) else array
