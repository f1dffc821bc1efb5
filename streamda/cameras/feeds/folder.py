"""The feed of a folder into which a camera saves its pictures."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from threading import Event

from streamda.cameras.feeds.feed import Feed
from streamda.pictures import folders
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Still
from streamda.pictures.endings import is_picture
from streamda.pictures.stills import Unreadable

SCANNING_SHARE = 0.05  # of the time, at most, however many files a folder holds

# When a file last changed, which a copied or moved file does not bring along, and its path.
Arrival = tuple[int, Path]


class FolderFeed(Feed):
    """Looks for the picture that came last. It polls, since network drives send no events.

    A picture that appears while the feed is looking is fresh, whatever the drive's clock says. One
    that was there before is as old as its file's date.
    """

    def __init__(self, camera: Camera, news: Event) -> None:
        super().__init__(camera, news)
        self._folder = Path(camera.source)
        self._taken: Arrival = 0, Path()
        self._failures: tuple[Arrival | None, int] = None, 0  # of the newest file, in a row
        self._looked_at: float | None = None

    def _read(self) -> None:
        began, looked_at, self._looked_at = time.monotonic(), self._looked_at, None
        arrivals = self._arrivals()
        cost, self._looked_at = time.monotonic() - began, began
        pause = max(0.5 / max(self._camera.rate, 1), cost / SCANNING_SHARE)
        self._patience = max(self._camera.timeout, 2 / self._camera.rate, 2 * pause)
        self._read_newest(arrivals, looked_at is not None and began - looked_at < self._patience)
        self._stopping.wait(pause)

    def _arrivals(self) -> list[Arrival]:
        if not self._folder.is_dir():
            raise Unreadable("its folder is gone")
        arrivals = []
        for file in filter(is_picture, folders.contents(self._folder).files):
            with suppress(OSError):
                arrivals.append(((self._folder / file).stat().st_ctime_ns, file))
        if self._taken in arrivals:
            return sorted(arrival for arrival in arrivals if arrival > self._taken)
        return sorted(arrival for arrival in arrivals if arrival[0] >= self._taken[0])

    def _read_newest(self, arrivals: list[Arrival], was_looking: bool) -> None:
        """The very newest file may still be half written, and then the one before it serves."""
        for arrival in reversed(arrivals[-2:]):
            file, name = self._folder / arrival[1], arrival[1].as_posix()
            try:
                saved, still = file.stat().st_mtime, Still(file.read_bytes())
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
