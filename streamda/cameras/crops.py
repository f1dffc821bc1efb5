"""A bounded folder of the regions that were sent, so that a review has pictures to show."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from io import BytesIO
from math import ceil
from pathlib import Path
from queue import Full, Queue
from stat import S_IWUSR
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from streamda.daemon import logs
from streamda.pictures import raw
from streamda.pictures.names import CROP, is_crop, slug, under_camera

LONGEST_SIDE = 640
WAITING_FRAMES = 32  # for a slow disk, after which crops are dropped
LEFT_BY_A_SWEEP = 0.9  # of a camera's share
THUMBNAIL, REMEMBERED = (8, 8), 256  # A crop is compared with so many of its region's thumbnails.
COPY_LEVELS = 12  # If no pixel of one differs by so many grey levels, the crop is a copy.
COPIES = 128  # that are written before the daemon is asked which of them it still needs
BLOCK = 4096  # a file takes up whole blocks of the disk
QUIET_SECONDS = 60  # between two warnings
WRITABLE, LABELLED = 0o640, 0o440  # The folder may be open to all. Its group may review.

# The refs of a camera's labelled crops, and of those that a review may still ask for.
Ask = Callable[[str], tuple[Collection[str], Collection[str]]]


class CropStore:
    """Each camera has an equal share, from which its least distinct crops go first.

    A crop's novelty is its distance from the nearest earlier crop of its region, and is written in
    its file. A copy of an earlier crop is kept only while a review may ask for it. Labelled crops
    are never deleted, and do not count against the share. While `ask` raises OSError, a full store
    takes no crops and deletes none. A thread does the writing, and it deletes only files with a
    crop's name.
    """

    def __init__(self, folder: Path, megabytes: float, cameras: Collection[str], ask: Ask) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"cannot write crops to {folder}")
        self._folder, self._ask = folder, ask
        self._share = megabytes * 1e6 / len(cameras)
        self._held: dict[str, int] = {}  # bytes, by camera
        self._seen: dict[tuple[str, str], NDArray[Any]] = {}  # thumbnails, by region
        self._ranges: dict[str, raw.Range] = {}  # of all raw crops so far, by camera
        self._copies: dict[str, list[Path]] = defaultdict(list)  # by camera
        self._copies_allowed: dict[str, int] = defaultdict(lambda: COPIES)
        self._waiting: Queue[tuple[str, dict[str, Image.Image], bool] | None] = Queue(
            WAITING_FRAMES
        )
        self._thread = Thread(target=self._run, daemon=True)
        self._warned_at = -float("inf")
        self._thread.start()

    def close(self) -> None:
        with suppress(Full):
            self._waiting.put(None, timeout=5)
            self._thread.join(10)

    def add(
        self, camera: str, refs: Sequence[str], crops: Iterable[Image.Image], *, sent: bool = True
    ) -> None:
        """Unless their refs were `sent` to a daemon, only distinct crops are written."""
        try:
            if refs:
                small = dict(zip(refs, map(_small, crops), strict=True))
                self._waiting.put_nowait((camera, small, sent))
        except Full:
            self._warn("the disk does not keep up")

    def _run(self) -> None:
        for camera, crops, sent in iter(self._waiting.get, None):
            try:
                for ref, crop in crops.items():
                    if (novelty := self._novelty(camera, ref, crop)) or sent:
                        self._write(camera, self._folder / ref, crop, novelty)
                if len(self._copies[camera]) >= self._copies_allowed[camera]:
                    self._drop_copies(camera)
            except OSError as error:
                self._warn(str(error))

    def _novelty(self, camera: str, ref: str, crop: Image.Image) -> int:
        """The grey levels by which it differs from the most similar crop, or 0 for a copy."""
        region = camera, ref.rpartition("/")[2].partition("_")[2]
        thumbnail = np.nan_to_num(np.asarray(crop.resize(THUMBNAIL, Image.Resampling.BOX))).ravel()
        seen = self._seen.get(region, np.zeros((0, thumbnail.size), thumbnail.dtype))
        low, high = self._widen_range(camera, crop) if raw.is_raw(crop) else (0, 255)
        levels = np.abs(seen - thumbnail.astype(np.float32)) * (255 / (high - low))
        novelty = int(levels.max(1).min(initial=255))
        if novelty < COPY_LEVELS:
            return 0
        self._seen[region] = np.vstack([seen[-REMEMBERED:], thumbnail])
        return novelty

    def _widen_range(self, camera: str, crop: Image.Image) -> raw.Range:
        """There may be no model yet, so raw crops are compared in the range of their camera."""
        if own := raw.measure([crop]):
            low, high = self._ranges.get(camera, own)
            self._ranges[camera] = min(low, own[0]), max(high, own[1])
        return self._ranges.get(camera) or raw.full_range(crop)

    def _write(self, camera: str, path: Path, crop: Image.Image, novelty: int) -> None:
        content, note = BytesIO(), f"novelty={novelty};"
        if raw.is_raw(crop):  # It keeps its values, since the next model may have another range.
            raw.save(crop, content, self._widen_range(camera, crop), note)
        else:
            crop.save(content, "JPEG", quality=90, comment=note)
        size = _on_disk(content.tell())
        if camera not in self._held or self._held[camera] + size > self._share:
            self._sweep(camera, size)
        if size > self._share:
            raise OSError("one crop is larger than the camera's share; raise `megabytes`")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._held[camera] += size
        write_picture(path, content.getvalue())
        if not novelty:
            self._copies[camera].append(path)

    def _drop_copies(self, camera: str) -> None:
        copies = self._copies[camera]
        self._copies_allowed[camera] = len(copies) + COPIES  # in case the daemon does not answer
        needed = set.union(*self._needed(camera))
        for path in copies:
            with suppress(FileNotFoundError):
                if path.name not in needed and (status := path.stat()).st_mode & S_IWUSR:
                    delete_crop(path)
                    self._held[camera] -= _on_disk(status.st_size)
        self._copies[camera] = [path for path in copies if path.name in needed]
        self._copies_allowed[camera] = len(self._copies[camera]) + COPIES

    def _sweep(self, camera: str, room: int) -> None:
        """It counts afresh, since people take crops away to sort them into classes."""
        crops = partial(stored_crops, self._folder / slug(camera), labelled=False)
        held = self._held[camera] = sum(size for _, size in crops())
        if held + room <= self._share:
            return
        labelled, wanted = self._needed(camera)
        self._held[camera] = sum(size for path, size in crops() if path.name not in labelled)
        target = LEFT_BY_A_SWEEP * self._share - room
        ranked = (
            (path.name in wanted, _written_novelty(path), path.name, path, size)
            for path, size in crops()
            if path.name not in labelled
        )
        for *_, path, size in nsmallest(ceil((self._held[camera] - target) / BLOCK), ranked):
            if self._held[camera] > target:
                delete_crop(path)
                self._held[camera] -= size

    def _needed(self, camera: str) -> list[set[str]]:
        """By the file's name alone, since a ref may begin with an earlier name of the camera."""
        return [{ref.rpartition("/")[2] for ref in refs} for refs in self._ask(camera)]

    def _warn(self, cause: str) -> None:
        if time.monotonic() - self._warned_at > QUIET_SECONDS:
            self._warned_at = time.monotonic()
            logs.warning("crops not kept", cause=cause)


def mark_labelled(folder: Path, camera: str, labelled: Mapping[str, bool]) -> None:
    """Make labelled crops read-only, so that they are spared even if no daemon knows their labels.

    `labelled` says so by ref. A crop whose label was withdrawn becomes writable again.
    """
    for ref in filter(is_crop, labelled):
        with suppress(OSError):
            path = folder / under_camera(ref, camera)
            if bool(path.stat().st_mode & S_IWUSR) == labelled[ref]:
                path.chmod(LABELLED if labelled[ref] else WRITABLE)


def stored_crops(folder: Path, labelled: bool = True) -> Iterator[tuple[Path, int]]:
    """One camera's crops with their sizes, oldest first. No list of all of them is held."""
    for hour in sorted(folder.glob("[0-9]*-*-*/[0-9][0-9]/")):
        for name in sorted(filter(CROP.fullmatch, os.listdir(hour))):  # noqa: PTH208
            with suppress(FileNotFoundError):
                if (status := (hour / name).stat()).st_mode & S_IWUSR or labelled:
                    yield hour / name, _on_disk(status.st_size)


def delete_crop(path: Path) -> None:
    """Its hour's and its day's folders go with the last crop in them."""
    path.unlink(missing_ok=True)
    with suppress(OSError):  # they still hold something
        path.parent.rmdir()
        path.parent.parent.rmdir()


def write_picture(path: Path, content: bytes) -> None:
    path.touch(WRITABLE)
    path.write_bytes(content)


def _written_novelty(path: Path) -> int:
    with suppress(OSError), path.open("rb") as file:
        if found := re.search(rb"novelty=(\d+);", file.read(512)):
            return int(found[1])
    return 0


def _small(crop: Image.Image) -> Image.Image:
    if max(crop.size) <= LONGEST_SIDE:
        return crop
    return ImageOps.contain(crop, (LONGEST_SIDE, LONGEST_SIDE))


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
