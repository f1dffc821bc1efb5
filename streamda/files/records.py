"""JSON Lines and Parquet, where one field of a record may hold a whole vector."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamda.files.table import Table, Unreadable, check_size


def read_json_lines(path: Path) -> Table:
    check_size([path.stat().st_size], 2)
    records, numbers = [], []
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                records.append(_record(line, number))
                numbers.append(number)
    keys = dict.fromkeys(key for record in records for key in record)
    check_size([len(records), len(keys)])
    columns = {key: np.fromiter((r.get(key) for r in records), dtype=object) for key in keys}
    return Table(columns, lines=numbers)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        value = json.loads(line)
        if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
            value = {"features": value}
        if not isinstance(value, dict):
            raise ValueError("it is neither an object nor a list of numbers")
        return dict(_fields(value))
    except (ValueError, RecursionError) as error:
        problem = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise Unreadable(
            f"not a record of JSON Lines ({problem}); each line must hold one whole object", number
        ) from None


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _compact(value) if isinstance(value, list) else value


def _compact(items: list[Any]) -> Any:
    """A list as an array, which takes a quarter of the memory."""
    try:
        return np.array(items, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        return np.fromiter(items, dtype=object)


def read_parquet(path: Path) -> Table:
    # Imported here, so that the other formats do not wait for it.
    import pyarrow.parquet

    with path.open("rb") as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(file)
            facts = parquet.metadata
            groups = [facts.row_group(number) for number in range(facts.num_row_groups)]
            chunks = [g.column(place) for g in groups for place in range(g.num_columns)]
            check_size([facts.num_rows, facts.num_columns])
            check_size([sum(abs(chunk.num_values) for chunk in chunks)])
            check_size([sum(abs(chunk.total_uncompressed_size) for chunk in chunks)], 1)
            content = parquet.read().flatten()
            content.validate(full=True)
            columns = {name: content[name].to_numpy() for name in content.column_names}
        except (pyarrow.ArrowException, OSError, KeyError, UnicodeError) as error:
            raise Unreadable(f"not a readable Parquet file ({error})") from None
    return Table(columns)
