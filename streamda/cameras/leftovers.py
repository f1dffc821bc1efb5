"""What `watch` has written of a camera that was retired or renamed: crops, results and topics."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from streamda.cameras.crops import delete_crop, stored_crops
from streamda.cameras.mqtt import clear_topics
from streamda.cameras.views import VIEW, delete_view, view_folder
from streamda.files.outputs import replacing
from streamda.pictures.cameras_file import Config


def forget(config: Config, camera: str) -> Iterator[str]:
    """Delete all of it. Yields a line about each step, and can be repeated after a failure."""
    delete_view(folder := view_folder(config, camera))
    if config.crops:
        crops = list(stored_crops(folder))
        for path in crops:
            delete_crop(path)
        with suppress(OSError):  # it is not there, or it holds someone's own files
            folder.rmdir()
        yield f"Deleted {len(crops):,} crop(s) from {folder}."
        if folder.exists():
            yield f"{folder} stays, because it holds files that streamda did not put there."
    if config.results:
        count = _rewrite_results(Path(config.results), camera, None)
        yield f"Deleted {count:,} result(s) from {config.results}, but none from rotated copies."
    yield from _clear_topics(config, camera)


def rename(config: Config, old: str, new: str) -> Iterator[str]:
    """Move all of it to the new name. Its topics are deleted, since `watch` sends new ones."""
    if old == new:
        raise ValueError(f"the camera is called {new!r} already")
    folder, target = view_folder(config, old), view_folder(config, new)
    if (target / VIEW).exists():  # The camera already runs under its new name.
        delete_view(folder)
    if folder.exists():
        _merge(folder, target)
        yield f"Moved the pictures from {folder} to {target}."
    if folder.exists():
        yield f"Some files stay in {folder}, because {target} has files of the same names."
    if config.results:
        count = _rewrite_results(Path(config.results), old, new)
        yield f"Renamed the camera in {count:,} result(s) of {config.results}."
    yield from _clear_topics(config, old)


def _clear_topics(config: Config, camera: str) -> Iterator[str]:
    if config.mqtt:
        count = clear_topics(config.mqtt, camera)
        yield f"Deleted {count:,} retained topic(s) and Home Assistant sensor(s) from the broker."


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
