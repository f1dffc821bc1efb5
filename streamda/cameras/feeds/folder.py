"""The feed of a folder into which a camera saves its pictures."""

import time
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import NamedTuple

from streamda.cameras.feeds.feed import Feed
from streamda.pictures import folders
from streamda.pictures.cameras_file import TIMEOUT, Camera
from streamda.pictures.decoding import Still
from streamda.pictures.endings import is_picture
from streamda.pictures.stills import Unreadable

SCANNING_SHARE = 0.05  # of the time, at most, however many files a folder holds
PACE_PICTURES, SLOWEST_PACE = (
    9,
    900,
)  # A pace is taken from so many pictures, up to so many seconds.


class Arrival(NamedTuple):
    changed: int  # when the file last changed, which a copied or moved file does not bring along
    path: Path
    saved: float  # its date
    content: tuple[int, int, int]  # inode, date and size, which a move or a chmod leaves alone


class FolderFeed(Feed):
    """Looks for the picture that came last. It polls, since network drives send no events.

    A picture that appears while the feed is looking is fresh, whatever the drive's clock says. One
    that was there before is as old as its file's date.
    """

    def __init__(self, camera: Camera, news: Event) -> None:
        super().__init__(camera, news)
        self._folder = Path(camera.source)
        self._taken = Arrival(0, Path(), 0, (0, 0, 0))
        # The files that were old at the last two looks. One look may miss a file that is moved.
        self._old: list[set[tuple[int, int, int]]] = [set(), set()]
        self._dates: list[float] = []  # of the latest pictures
        self._failures: tuple[Arrival | None, int] = None, 0  # of the newest file, in a row
        self._looked_at: float | None = None

    def _read(self) -> None:
        began, looked_at, self._looked_at = time.monotonic(), self._looked_at, None
        arrivals = self._arrivals()
        cost, self._looked_at = time.monotonic() - began, began
        pause = max(0.5 / max(self._camera.rate, 1), cost / SCANNING_SHARE)
        self._dates = sorted({*self._dates, *(each.saved for each in arrivals)})[-PACE_PICTURES:]
        pace = max(1 / self._camera.rate, pause, self._own_pace())
        self._patience = max(self._camera.timeout, 2 * pace)
        self._read_newest(arrivals, looked_at is not None and began - looked_at < self._patience)
        self._stopping.wait(pause)

    def _own_pace(self) -> float:
        """The second longest wait between the latest pictures, since one may be an outage."""
        waits = sorted(b - a for a, b in pairwise(self._dates) if b - a <= SLOWEST_PACE)
        return waits[-2] if len(waits) > 1 and self._camera.timeout == TIMEOUT else 0

    def _arrivals(self) -> list[Arrival]:
        """Return the pictures that came after the one that was taken last, the newest last."""
        if not self._folder.is_dir():
            raise Unreadable("its folder is gone")
        found = []
        for file in filter(is_picture, folders.contents(self._folder).files):
            with suppress(OSError):
                status = (self._folder / file).stat()
                content = status.st_ino, status.st_mtime_ns, status.st_size
                found.append(Arrival(status.st_ctime_ns, file, status.st_mtime, content))
        last = self._taken if self._taken in found else (self._taken.changed,)
        old = {self._taken.content}.union(*self._old)
        new = {each for each in found if each > last and each.content not in old}
        self._old = [self._old[-1], {each.content for each in found if each not in new}]
        return sorted(new)

    def _read_newest(self, arrivals: list[Arrival], was_looking: bool) -> None:
        """The very newest file may still be half written, and then the one before it serves."""
        for arrival in reversed(arrivals[-2:]):
            name, saved = arrival.path.as_posix(), arrival.saved
            try:
                still = Still((self._folder / name).read_bytes())
            except (OSError, Unreadable) as error:
                if arrival == arrivals[-1]:
                    count = self._failures[1] + 1 if arrival == self._failures[0] else 1
                    self._failures = arrival, count
                    if count == 2:  # Nobody is writing to it.
                        self._drop(f"{name}: {getattr(error, 'strerror', error)}")
                continue
            self._taken, age = arrival, 0 if was_looking else max(time.time() - saved, 0)
            if age > self._patience:
                day = datetime.fromtimestamp(saved)
                raise Unreadable(f"its newest picture is from {day:%Y-%m-%d %H:%M:%S}")
            self._good_at = time.monotonic() - age
            self._keep(still, self._good_at, name)
            self._announce()
            return
