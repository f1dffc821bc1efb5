"""The feed of a folder into which a camera saves its pictures."""

import math
import os
import time
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from streamda.cameras.feeds.feed import Feed
from streamda.pictures import folders
from streamda.pictures.cameras_file import TIMEOUT
from streamda.pictures.decoding import Still
from streamda.pictures.endings import is_picture
from streamda.pictures.stills import Unreadable

SCANNING_SHARE = 0.05  # of the time, at most, however many files a folder holds
PACE_PICTURES = 9  # The usual wait between pictures is taken from the dates of this many.
SLOWEST_PACE = 900  # A wait of more seconds than this counts as an outage.


class FolderFeed(Feed):
    """Looks for the picture that came last. It polls, since network drives send no events."""

    def _read(self) -> None:
        folder, interval = Path(self._camera.source), self._camera.interval
        # The files of the last two looks, since one look may miss a file that is being moved.
        known: list[set[tuple[int, ...]]] = [set(), set()]
        dates: list[float] = []
        looked_at, pause, retried = -math.inf, 0.0, None
        while not self._stopping.wait(pause):
            began, files = time.monotonic(), _pictures(folder)
            pause = max(min(interval, 1) / 2, (time.monotonic() - began) / SCANNING_SHARE)
            old = set.union(*known)
            new = {path: status for path, status in files if _identity(status) not in old}
            known = [known[-1], {_identity(status) for _, status in files}]
            dates = sorted({*dates, *(each.st_mtime for each in new.values())})[-PACE_PICTURES:]
            pace = _usual_wait(dates) if self._camera.timeout == TIMEOUT else 0
            self._patience = max(self._camera.timeout, 2 * max(interval, pause, pace))
            # The very newest file may be half written, and then the one before it serves.
            newest = sorted(new, key=lambda x: (new[x].st_ctime_ns, x), reverse=True)[:2]
            for path in newest:
                if self._read_picture(path, new[path].st_mtime, looked_at):
                    pause = max(pause, began + interval - time.monotonic())
                    break
                if path == newest[0] and _identity(new[path]) != retried:
                    retried = _identity(new[path])
                    known[-1].remove(retried)  # It counts as damaged only if it stays so.
                else:
                    self.dropped += 1
            looked_at = began

    def _read_picture(self, path: Path, date: float, looked_at: float) -> bool:
        """Offer a picture if it is fresh. Return False if it cannot be read."""
        try:
            still = Still(Path(self._camera.source, path).read_bytes(), path.as_posix())
        except (OSError, Unreadable) as error:
            self._drop(f"{path}: {getattr(error, 'strerror', error)}", 0)
            return False
        # It came after the last look, whatever the drive's clock says.
        arrived = max(time.monotonic() - max(time.time() - date, 0), looked_at)
        if time.monotonic() - arrived > self._patience:
            cause = f"its newest picture is from {datetime.fromtimestamp(date):%Y-%m-%d %H:%M:%S}"
            self._fail(Unreadable(cause))
            return True
        self._good_at = arrived
        self._keep(still, arrived)
        self._offer()
        return True


def _pictures(folder: Path) -> list[tuple[Path, os.stat_result]]:
    if not folder.is_dir():
        raise Unreadable("its folder is gone")
    found = []
    for path in filter(is_picture, folders.contents(folder).files):
        with suppress(OSError):
            found.append((path, (folder / path).stat()))
    return found


def _identity(status: os.stat_result) -> tuple[int, ...]:
    """Return what changes when a file is written, but not when it is moved or gets other rights."""
    return status.st_ino, status.st_mtime_ns, status.st_size


def _usual_wait(dates: list[float]) -> float:
    """Return the second longest wait between these dates, since the longest may be an outage."""
    waits = sorted(b - a for a, b in pairwise(dates) if b - a <= SLOWEST_PACE)
    return waits[-2] if len(waits) > 1 else 0
