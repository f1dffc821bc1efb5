"""A bounded folder of the regions that were sent, so that a review has pictures to show."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from queue import Full, Queue
from stat import S_IWUSR
from threading import Thread

from PIL import Image, ImageOps

from streamda.daemon import logs
from streamda.pictures.names import CROP, is_crop, slug, under_camera

LONGEST_SIDE = 640
WAITING_FRAMES = 32  # for a slow disk, after which crops are dropped
LEFT_BY_A_SWEEP = 0.9  # of a camera's share
BLOCK = 4096  # a file takes up whole blocks of the disk
QUIET_SECONDS = 60  # between two warnings
WRITABLE, LABELLED = 0o640, 0o440  # The folder may be open to all. Its group may review.

# The refs of a camera's labelled crops, and of those that a review may still ask for.
Ask = Callable[[str], tuple[Collection[str], Collection[str]]]


class CropStore:
    """Each camera has an equal share, from which its oldest crops go first.

    Labelled crops are never deleted, and do not count against the share. Those that a review may
    ask for go last. While `ask` raises OSError, a full store takes no crops and deletes none. A
    thread does the writing, and it deletes only files with a crop's name.
    """

    def __init__(self, folder: Path, megabytes: float, cameras: Collection[str], ask: Ask) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"cannot write crops to {folder}")
        self._folder, self._ask = folder, ask
        self._share = megabytes * 1e6 / len(cameras)
        self._held: dict[str, int] = {}  # bytes, by camera
        self._waiting: Queue[tuple[str, dict[str, Image.Image]] | None] = Queue(WAITING_FRAMES)
        self._thread = Thread(target=self._run, daemon=True)
        self._warned_at = -float("inf")
        self._thread.start()

    def close(self) -> None:
        with suppress(Full):
            self._waiting.put(None, timeout=5)
            self._thread.join(10)

    def add(self, camera: str, refs: Sequence[str], crops: Sequence[Image.Image]) -> None:
        try:
            self._waiting.put_nowait((camera, dict(zip(refs, map(_small, crops), strict=True))))
        except Full:
            self._warn("the disk does not keep up")

    def _run(self) -> None:
        for camera, crops in iter(self._waiting.get, None):
            try:
                for ref, crop in crops.items():
                    self._write(camera, ref, crop)
            except OSError as error:
                self._warn(str(error))

    def _write(self, camera: str, ref: str, crop: Image.Image) -> None:
        content = BytesIO()
        crop.save(content, "JPEG", quality=90)
        size = _on_disk(content.tell())
        if camera not in self._held or self._held[camera] + size > self._share:
            self._sweep(camera, size)
        if size > self._share:
            raise OSError("one crop is larger than the camera's share; raise `megabytes`")
        path = self._folder / ref
        path.parent.mkdir(parents=True, exist_ok=True)
        self._held[camera] += size
        path.touch(WRITABLE)
        path.write_bytes(content.getbuffer())

    def _sweep(self, camera: str, room: int) -> None:
        """It counts afresh, since people take crops away to sort them into classes."""
        crops = partial(stored_crops, self._folder / slug(camera), labelled=False)
        held = self._held[camera] = sum(size for _, size in crops())
        if held + room <= self._share:
            return
        # By the file's name alone, since a ref may begin with an earlier name of the camera.
        labelled, wanted = ({ref.rpartition("/")[2] for ref in refs} for refs in self._ask(camera))
        self._held[camera] = sum(size for path, size in crops() if path.name not in labelled)
        for spared in (labelled | wanted, labelled):
            for path, size in crops():
                if self._held[camera] + room <= LEFT_BY_A_SWEEP * self._share:
                    return
                if path.name not in spared:
                    delete_crop(path)
                    self._held[camera] -= size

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


def _small(crop: Image.Image) -> Image.Image:
    if max(crop.size) <= LONGEST_SIDE:
        return crop
    return ImageOps.contain(crop, (LONGEST_SIDE, LONGEST_SIDE))


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
