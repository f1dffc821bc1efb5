"""Deletes or renames the crops, results and topics of a camera that was retired or renamed."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from streamda.cameras.crops import delete_crop, stored_crops
from streamda.cameras.mqtt import clear_topics
from streamda.cameras.views import VIEW, delete_view, view_folder
from streamda.files.outputs import replacing
from streamda.pictures.cameras_file import Config
from streamda.wire.messages import check_stream_name


def tidy(config: Config, camera: str, new: str | None) -> Iterator[str]:
    """Move a camera's crops and results to the `new` name, or delete them if there is none.

    Yields a line about each step, and can be repeated after a failure. Topics are deleted either
    way, since `watch` sends new ones.
    """
    folder = view_folder(config, check_stream_name(camera))
    if new is None:
        crops = list(stored_crops(folder))
        for path in crops:
            delete_crop(path)
        delete_view(folder)
        with suppress(OSError):  # It is not there, or it holds a user's own files.
            folder.rmdir()
        yield f"Deleted its view and {len(crops):,} crop(s) from {folder}."
    elif check_stream_name(new) == camera:
        raise ValueError(f"the camera is called {new!r} already")
    elif folder.exists():
        target = view_folder(config, new)
        if (target / VIEW).exists():  # The camera already runs under its new name.
            delete_view(folder)
        _merge(folder, target)
        yield f"Moved the pictures from {folder} to {target}."
    if folder.exists():
        yield f"{folder} stays: `watch` did not write its files, or their new paths are taken."
    if config.results:
        count = _rewrite_results(Path(config.results), camera, new)
        done = "Renamed the camera in" if new else "Deleted"
        yield f"{done} {count:,} result(s) of {config.results}. Its rotated copies are unchanged."
    if config.mqtt:
        count = clear_topics(config.mqtt, camera)
        yield f"Deleted {count:,} retained topic(s) and Home Assistant sensor(s) from the broker."
    if camera in config.cameras:
        yield "The file still names this camera, so `watch` will create its data again."


def _merge(folder: Path, target: Path) -> None:
    """Move without replacing any file. Folders are moved whole, so that they keep their owner."""
    if not target.exists():
        folder.rename(target)
    elif folder.is_dir() and target.is_dir():
        for path in list(folder.iterdir()):
            _merge(path, target / path.name)
        with suppress(OSError):
            folder.rmdir()


def _rewrite_results(path: Path, camera: str, new: str | None) -> int:
    """Rename or delete a camera's lines, while `watch` may be appending others. Return how many."""
    if not path.is_file():
        return 0
    field, new_field = (b'"camera":%s,' % msgspec.json.encode(name) for name in (camera, new))
    count = 0

    def rewritten(line: bytes) -> bytes:
        nonlocal count
        count += field in line
        return b"" if field in line and not new else line.replace(field, new_field)

    with path.open("rb") as old:
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(map(rewritten, old))
        with path.open("ab") as file:  # what was appended to the old file meanwhile
            file.write(b"".join(map(rewritten, old)))
    return count
