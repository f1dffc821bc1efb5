"""Whose turn it is: each camera at its rate, and all in turn when the machine is too slow."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from threading import Event
from typing import NamedTuple

from PIL import Image

from streamda.cameras.feeds import Feed, open_feed
from streamda.cameras.outputs import Output
from streamda.daemon import logs
from streamda.pictures.backbone.network import BATCH, cores
from streamda.pictures.cameras_file import Camera
from streamda.pictures.regions import WHOLE_FRAME, Regions
from streamda.pictures.stills import Unreadable

GLANCE_SECONDS = 0.2  # how often an idle loop looks whether it should stop


class Shot(NamedTuple):
    """One frame of one camera, cut into its regions."""

    camera: str
    crops: dict[str, Image.Image]
    time: datetime
    arrived: float  # on the monotonic clock
    refs: list[str | None]  # within the camera's folder, if it has one


@dataclass
class _Watched:
    name: str
    feed: Feed
    regions: Regions
    interval: float
    due: float = 0.0
    online: bool = False
    trouble: str | None = None


class Cameras:
    def __init__(self, cameras: Mapping[str, Camera], outputs: Sequence[Output] = ()) -> None:
        self._outputs, self._news = outputs, Event()
        self._watched = {
            name: _Watched(name, open_feed(c, self._news), c.regions or WHOLE_FRAME, 1 / c.rate)
            for name, c in cameras.items()
        }
        self._pool = ThreadPoolExecutor(cores())

    def close(self) -> None:
        for camera in self._watched.values():
            camera.feed.stop()
        self._pool.shutdown()

    @property
    def failed(self) -> list[str]:
        return [name for name, camera in self._watched.items() if camera.trouble]

    def rounds(self, stopping: Event) -> Iterator[list[Shot]]:
        """Frames for about one batch at a time, each taken only when the caller is ready for it.

        It ends when all sources have, which only files do.
        """
        cameras = self._watched.values()
        while not stopping.is_set():
            self._news.clear()
            over = all(camera.feed.ended for camera in cameras)
            for camera in cameras:
                if trouble := camera.feed.trouble:
                    self.report(camera.name, trouble)
                elif camera.feed.ended and not camera.feed.fresh:
                    self._set_online(camera, False)
            waiting = sorted((c for c in cameras if c.feed.fresh), key=lambda c: c.due)
            now = time.monotonic()
            if due := [camera for camera in waiting if camera.due <= now or camera.feed.ended]:
                yield self._shoot(_first_batch(due))
            elif over:
                return
            else:
                self._news.wait(min(waiting[0].due - now if waiting else 1, GLANCE_SECONDS))

    def report(self, name: str, trouble: str | None) -> None:
        """Say how a camera's last frame fared. Only a change is logged."""
        camera = self._watched[name]
        if trouble and trouble != camera.trouble:
            logs.warning("camera offline", camera=name, cause=trouble)
        elif not trouble and not camera.online:
            logs.info("camera online", camera=name)
        camera.trouble = trouble
        self._set_online(camera, not trouble)

    def _set_online(self, camera: _Watched, online: bool) -> None:
        if online != camera.online:
            camera.online = online
            for output in self._outputs:
                output.set_online(camera.name, online)

    def _shoot(self, cameras: list[_Watched]) -> list[Shot]:
        shots, now = [], time.monotonic()
        for camera, job in [(camera, self._pool.submit(_shot, camera)) for camera in cameras]:
            try:
                if not (shot := job.result()):
                    continue
                shots.append(shot)
            except Exception as error:  # whatever it is, it stays this camera's own
                cause = str(error) if isinstance(error, Unreadable) else type(error).__name__
                self.report(camera.name, cause)
            # A late camera keeps its beat, but does not make up for turns that it has missed.
            on_time = camera.due + camera.interval
            camera.due = on_time if on_time > now else now + camera.interval
        return shots


def _first_batch(due: list[_Watched]) -> list[_Watched]:
    """As many of the cameras as fit in one batch, and at least one."""
    rows = list(accumulate(len(camera.regions) for camera in due))
    return due[: max(bisect_right(rows, BATCH), 1)]


def _shot(camera: _Watched) -> Shot | None:
    if not (frame := camera.feed.take()):
        return None
    crops = {region: frame.crop(region) for region in frame.boxes}
    moment = datetime.now(UTC) - timedelta(seconds=time.monotonic() - frame.arrived)
    return Shot(camera.name, crops, moment, frame.arrived, list(map(frame.ref, crops)))
