"""Edits the cameras' file, and keeps its comments and its layout."""

import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from streamda.files.outputs import replacing
from streamda.pictures.cameras_file import read_cameras


class CamerasFile:
    """The file as it is written, so variables such as `${PASSWORD}` are not filled in."""

    def __init__(self, text: str) -> None:
        self.text = text

    def set(self, keys: Sequence[str], value: object) -> None:
        """Set the value under these keys. None removes it, and a dict is merged into its table."""
        for key in reversed(keys):
            value = {key: value}
        wanted = _merged(tomllib.loads(self.text), value)
        # Among dotted keys, tomlkit may put a new table's header where it changes their meaning.
        for new_table in (dict, tomlkit.inline_table):
            with suppress(ValueError, TOMLKitError):
                text = tomlkit.dumps(_merged(tomlkit.parse(self.text), value, new_table))
                if _filled(tomllib.loads(text)) == _filled(wanted):
                    self.text = text
                    return
        raise ValueError(f"{'.'.join(keys)} cannot be set in this file's layout; edit it by hand")

    def set_camera(self, camera: str, **settings: object) -> None:
        """Add a camera, or change the given settings of one."""
        self.set(("cameras", camera), settings)


@contextmanager
def editing(path: Path) -> Iterator[CamerasFile]:
    """Yield the file to edit, which need not exist, and then replace it in one step.

    Raises ValueError, and changes nothing, if a camera would be invalid afterwards.
    """
    old = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    yield (file := CamerasFile(old.replace("\r\n", "\n")))
    with replacing(path) as draft:
        draft.write_text(file.text, encoding="utf-8", newline="\r\n" if "\r\n" in old else "\n")
        try:
            if tomllib.loads(file.text).get("cameras"):
                read_cameras(draft)
        except ValueError as error:
            raise ValueError(str(error).replace(str(draft), str(path))) from None


def _merged(table: Any, changes: Any, new_table: Callable[[], Any] = dict) -> Any:
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        elif not isinstance(value, dict):
            table[key] = value
        elif key in table:
            _merged(table[key], value, new_table)
        elif added := _merged(new_table(), value, new_table):
            table[key] = added
    return table


def _filled(value: Any) -> Any:
    """Return the value without its empty tables, which dotted keys cannot express."""
    if not isinstance(value, dict):
        return value
    return {key: filled for key, each in value.items() if (filled := _filled(each)) != {}}
