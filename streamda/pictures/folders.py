"""Finding the pictures and videos in a folder, and the order in which they were taken."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from streamda.pictures import stills
from streamda.pictures.endings import is_picture, is_video

# What file managers and network drives leave beside people's pictures, often as thumbnails.
_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini"}
_DATE_AND_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)(?:\D{1,4})?"
    r"([0-2]\d)[-_.:h]?([0-5]\d)(?:[-_.:m]?([0-5]\d)(?:\.?(\d{1,6}))?)?(?!\d)"
)

# What Roboflow, Augmentor and people's own scripts add to the name of a picture that they copy.
_CHANGE = r"(aug(mented)?|copy|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|blur(red)?|noise|original)"
_COPY = re.compile(
    r"(_[a-z]{3,4})?\.rf\.[0-9a-z]{16,}|^.*_original_(?=.*\.)|\.[a-z]{3,4}_[0-9a-f-]{36}"
    rf"|^{_CHANGE}\d?[ _-]|[ _.-]+{_CHANGE}(\d{{1,3}}|[ _-]\d\d?)?(?![^\W_])",
    re.IGNORECASE,
)


class Contents(NamedTuple):
    files: list[Path]  # pictures and videos, relative to the folder
    others: list[Path]
    closed: list[OSError]  # of folders that cannot be listed


def contents(folder: Path) -> Contents:
    """List all that is under a folder and not hidden. Links are followed, but not in circles."""
    found = Contents([], [], [])
    for inside, folders, names in os.walk(folder, onerror=found.closed.append, followlinks=True):
        here = Path(inside)
        above = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [n for n in folders if _shows(n) and (here / n).resolve() not in above]
        for path in map(here.relative_to(folder).joinpath, sorted(filter(_shows, names))):
            usable = (is_picture(path) or is_video(path)) and (folder / path).is_file()
            (found.files if usable else found.others).append(path)
    return found


def in_order_taken(folder: Path, files: list[Path], depth: int = 1) -> tuple[list[Path], str]:
    """Sort the files across all subfolders, and say what their order rests on.

    `depth` is that of the class folders, whose names say nothing of time; 0 if there are none.
    Augmented copies of one picture stand together, so that a test holds out all of them or none.
    """
    copies = defaultdict(list)
    for file in sorted(files, key=lambda file: _natural(file.name)):
        copies[file.parent, _original(file)].append(file)
    first = {alike[0]: alike for alike in copies.values()}
    ordered, clue = _by_time(folder, list(first), depth)
    return [copy for file in ordered for copy in first[file]], clue


def _original(file: Path) -> str:
    """Return the stem of the picture of which this is a copy, or else the file's own."""
    stem = _COPY.sub("", file.stem).strip(" _.-")
    # Without a number left, the number was no copy's: gate_rot_7 is a camera's seventh frame.
    return stem if ".rf." in file.stem or re.search(r"\d", stem) else file.stem


def _by_time(folder: Path, files: list[Path], depth: int) -> tuple[list[Path], str]:
    """Sort by EXIF or by name. A file's date comes last, since copying and unpacking change it."""
    files = sorted(files, key=lambda file: (_natural(file.name), _natural(str(file))))
    times = {
        file: (is_picture(file) and stills.time_taken(folder / file)) or _time_in_name(file)
        for file in files
    }
    if not all(times.values()) and (numbered := _by_numbers(files, depth)):
        return numbered, "the numbers in their names"

    def taken(file: Path) -> datetime:
        with suppress(OSError):
            return times[file] or datetime.fromtimestamp((folder / file).stat().st_mtime)
        return datetime.min

    clue = "the times in their EXIF or names" if all(times.values()) else "their dates"
    return sorted(files, key=taken), clue


def _shows(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_NAMES


def _natural(name: str) -> list[tuple[str, int]]:
    """Return a key that sorts frame9 before frame10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def _by_numbers(files: list[Path], depth: int) -> list[Path] | None:
    """Sort by the numbers in names and in folders such as day2, or None if they give no order."""
    stems = {file: _without_class(file, depth) for file in files}
    numbers = {
        file: tuple(map(int, re.findall(r"\d+", "/".join([*file.parts[depth:-1], stem]))))
        for file, stem in stems.items()
    }
    # A camera's names differ only in their numbers, and random ones do not.
    patterns = {re.sub(r"\d+", "0", stem) for stem in stems.values()}
    if not all(numbers.values()) or len(patterns) > max(len(files) // 10, 1):
        return None
    if len(set(numbers.values())) == len(files):
        return sorted(files, key=numbers.__getitem__)
    # Cameras may each count from 1. Classes that do so say nothing of their order.
    above = {file: "/".join(file.parts[:-1][: max(depth - 1, 0)]) for file in files}
    if len({(above[file], numbers[file]) for file in files}) == len(files):
        return sorted(files, key=lambda file: (_natural(above[file]), above[file], numbers[file]))
    return None


def _without_class(file: Path, depth: int) -> str:
    """Return a file's stem without its class, such as _0012 for busy/busy_0012.jpg."""
    folders = file.parts[:-1][max(depth - 1, 0) :]
    stem = _original(file)
    return stem.replace(folders[0], "") if folders and not folders[0].isdigit() else stem


def _time_in_name(file: Path) -> datetime | None:
    stem = _original(file)
    with suppress(ValueError):
        if found := _DATE_AND_TIME.search(stem) or _DATE_AND_TIME.search(f"{file.parent}/{stem}"):
            year, month, day, hour, minute, second = (int(n or 0) for n in found.groups()[:6])
            fraction = timedelta(seconds=float(f"0.{found[7] or 0}"))
            return datetime(year, month, day, hour, minute, second) + fraction
    if found := re.search(r"(?<![^\W_])(1\d{9})\.?(\d{0,9})(?![^\W_])", stem):  # Unix time
        return datetime.fromtimestamp(float(f"{found[1]}.{found[2]}0"), UTC).replace(tzinfo=None)
    return None
