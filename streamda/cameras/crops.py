"""A bounded folder of the regions that were sent, so that a review has pictures to show."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from queue import Full, Queue
from stat import S_IWUSR
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from streamda.client.client import Client
from streamda.daemon import logs
from streamda.pictures import raw
from streamda.pictures.cameras_file import Crops
from streamda.pictures.names import CROP, is_crop, slug, under_camera
from streamda.wire.messages import Refusal

LONGEST_SIDE = 640
WAITING_FRAMES = 32  # for a slow disk, after which crops are dropped
LEFT_BY_A_SWEEP = 0.9  # A full share is cut down to this part of its size.
THUMBNAIL, REMEMBERED = (8, 8), 256  # A crop is compared with this many of its region's thumbnails.
COPY_LEVELS = 12  # If no pixel of one differs by this many grey levels, the crop is a copy.
COPIES = 128  # that are written before the daemon is asked which of them it still needs
BLOCK = 4096  # A file takes up whole blocks of the disk.
QUIET_SECONDS = 60  # between two warnings
WRITABLE, LABELLED = 0o640, 0o440  # The folder may be open to all. Its group may review.


class CropStore:
    """Gives each camera an equal share of a folder, which a thread writes to.

    `client` asks the daemon which crops have labels. If it cannot, a full share takes no more.
    """

    def __init__(self, settings: Crops, cameras: Collection[str], client: Client | None) -> None:
        folder, size = Path(settings.folder), settings.megabytes * 1e6 / len(cameras)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"cannot write crops to {folder}")
        self._shares = {camera: _Share(folder, camera, size, client) for camera in cameras}
        self._waiting: Queue[Any] = Queue(WAITING_FRAMES)
        self._warned_at = -float("inf")
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        with suppress(Full):
            self._waiting.put(None, timeout=5)
            self._thread.join(10)

    def add(
        self, camera: str, refs: Iterable[str], crops: Iterable[Image.Image], *, sent: bool = True
    ) -> None:
        """Queue crops for the disk. A copy is written only if its ref was `sent` to a daemon."""
        try:
            if small := dict(zip(refs, map(_small, crops), strict=True)):
                self._waiting.put_nowait((camera, small, sent))
        except Full:
            self._warn("the disk does not keep up")

    def _run(self) -> None:
        for camera, crops, sent in iter(self._waiting.get, None):
            try:
                self._shares[camera].add(crops, sent)
            except (OSError, Refusal) as error:
                self._warn(str(error))

    def _warn(self, cause: str) -> None:
        if time.monotonic() - self._warned_at > QUIET_SECONDS:
            self._warned_at = time.monotonic()
            logs.warning("crops not kept", cause=cause)


class _Share:
    """One camera's crops, of which the least distinct go first.

    A crop's novelty is its distance from the nearest earlier crop of its region, and is written in
    its file. A copy of an earlier crop is kept only while a review may ask for it. Labelled crops
    are never deleted, and do not count against the size.
    """

    def __init__(self, folder: Path, camera: str, size: float, client: Client | None) -> None:
        self._folder, self._camera, self._size, self._client = folder, camera, size, client
        self._held = float("inf")  # bytes; the first crop has them counted
        self._seen: dict[str, NDArray[Any]] = {}  # thumbnails, by region
        self._range: raw.Range | None = None  # of all raw crops so far, since no model may give one
        self._copies: list[Path] = []
        self._new_copies = 0

    def add(self, crops: dict[str, Image.Image], sent: bool) -> None:
        for ref, crop in crops.items():
            if (novelty := self._novelty(ref, crop)) or sent:
                self._write(self._folder / ref, crop, novelty)
        if self._new_copies >= COPIES:
            self._new_copies, wanted = 0, self._wanted()
            for path in self._copies:
                if path.name not in wanted and (size := _unlabelled_size(path)):
                    delete_crop(path)
                    self._held -= size
            self._copies = [path for path in self._copies if path.name in wanted]

    def _novelty(self, ref: str, crop: Image.Image) -> int:
        """Return the grey levels between a crop and the most similar one, or 0 for a copy."""
        if raw.is_raw(crop) and (own := raw.measure([crop])):
            low, high = self._range or own
            self._range = min(low, own[0]), max(high, own[1])
        low, high = self._range or raw.full_range(crop) if raw.is_raw(crop) else (0, 255)
        region = Path(ref).name.partition("_")[2]
        thumbnail = np.nan_to_num(np.asarray(crop.resize(THUMBNAIL, Image.Resampling.BOX))).ravel()
        seen = self._seen.get(region, np.zeros((0, thumbnail.size), thumbnail.dtype))
        levels = np.abs(seen - thumbnail.astype(np.float32)) * (255 / (high - low))
        novelty = int(levels.max(1).min(initial=255))
        if novelty < COPY_LEVELS:
            return 0
        self._seen[region] = np.vstack([seen[-REMEMBERED:], thumbnail])
        return novelty

    def _write(self, path: Path, crop: Image.Image, novelty: int) -> None:
        content, note = BytesIO(), f"novelty={novelty};"
        if raw.is_raw(crop):  # It keeps its values, since the next model may have another range.
            raw.save(crop, content, self._range or raw.full_range(crop), note)
        else:
            crop.save(content, "JPEG", quality=90, comment=note)
        if (size := _on_disk(content.tell())) > self._size:
            raise OSError("one crop is larger than the camera's share; raise `megabytes`")
        if self._held + size > self._size:
            self._sweep(size)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_picture(path, content.getvalue())
        self._held += size
        if not novelty:
            self._copies.append(path)
            self._new_copies += 1

    def _sweep(self, room: int) -> None:
        """Make room. The crops are counted afresh, since people take some away to sort them."""
        folder = self._folder / slug(self._camera)
        self._held = sum(map(_unlabelled_size, stored_crops(folder)))
        if self._held + room <= self._size:
            return
        wanted = self._wanted()
        ranked = sorted(
            (path.name in wanted, _written_novelty(path), str(path), size)
            for path in stored_crops(folder)
            if not wanted.get(path.name) and (size := _unlabelled_size(path))
        )
        self._held = sum(size for *_, size in ranked)
        for *_, name, size in ranked:
            if self._held + room > LEFT_BY_A_SWEEP * self._size:
                delete_crop(Path(name))
                self._held -= size

    def _wanted(self) -> dict[str, bool]:
        """Return the names of the crops that the daemon may ask for, and whether each has a label.

        Only the file's name counts, since a ref may begin with an earlier name of the camera.
        """
        if not self._client:  # Any crop may have a label, so none may be deleted.
            raise OSError(f"{self._camera}'s share is full; take crops away, or raise `megabytes`")
        try:
            at_hand, kept = self._client.refs(self._camera), self._client.kept(self._camera)
        except Refusal as refusal:
            if refusal.code == "unknown_stream":
                return {}
            raise
        wanted = {Path(ref).name: False for ref in (*at_hand, *(row.ref for row in kept))}
        return wanted | {Path(row.ref).name: True for row in kept if row.labelled}


def mark_labelled(folder: Path, camera: str, labelled: Mapping[str, bool]) -> None:
    """Make labelled crops read-only, so that they are spared even if no daemon knows their labels.

    `labelled` says so by ref. A crop whose label was withdrawn becomes writable again.
    """
    for ref in filter(is_crop, labelled):
        with suppress(OSError):
            path = folder / under_camera(ref, camera)
            if bool(path.stat().st_mode & S_IWUSR) == labelled[ref]:
                path.chmod(LABELLED if labelled[ref] else WRITABLE)


def stored_crops(folder: Path) -> Iterator[Path]:
    """Yield one camera's crops, and none of the files that people have put beside them."""
    paths = folder.glob("[0-9]*-*-*/[0-9][0-9]/*")
    return (path for path in paths if CROP.fullmatch(path.name))


def delete_crop(path: Path) -> None:
    """Delete a crop, and its hour's and its day's folders if it was the last in them."""
    path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()
        path.parent.parent.rmdir()


def write_picture(path: Path, content: bytes) -> None:
    path.touch(WRITABLE)
    path.write_bytes(content)


def _unlabelled_size(path: Path) -> int:
    """Return the bytes that a crop takes up, or 0 if it is gone or is marked as labelled."""
    with suppress(FileNotFoundError):
        if (status := path.stat()).st_mode & S_IWUSR:
            return _on_disk(status.st_size)
    return 0


def _written_novelty(path: Path) -> int:
    with suppress(OSError), path.open("rb") as file:
        if found := re.search(rb"novelty=(\d+);", file.read(512)):
            return int(found[1])
    return 0


def _small(crop: Image.Image) -> Image.Image:
    is_small = max(crop.size) <= LONGEST_SIDE
    return crop if is_small else ImageOps.contain(crop, (LONGEST_SIDE, LONGEST_SIDE))


def _on_disk(size: int) -> int:
    return max(-(-size // BLOCK), 1) * BLOCK
