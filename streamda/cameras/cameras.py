"""Takes each camera's frames at its rate, in turn if the machine is slow, and keeps its report."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from threading import Event
from typing import Any, NamedTuple

from msgspec.structs import replace
from PIL import Image

from streamda.cameras.feeds import Feed, Frame, open_feed
from streamda.cameras.moves import MoveDetector
from streamda.cameras.outputs import Output
from streamda.cameras.views import view_folder
from streamda.daemon import logs
from streamda.pictures.backbone.network import BATCH, Backbone, cores
from streamda.pictures.cameras_file import Camera, Config
from streamda.pictures.stills import Unreadable
from streamda.wire.cameras import WORDS_CHARACTERS, CameraReport, Problem

GLANCE_SECONDS = 0.2  # how often an idle loop looks whether it should stop

Select = Callable[[str, Frame], list[str]]  # the regions of a camera's frame that are to be cropped


class Shot(NamedTuple):
    """One frame of one camera, with the crops of the regions that were selected."""

    camera: str
    frame: Frame
    time: datetime
    crops: dict[str, Image.Image]


@dataclass
class _Watched:
    name: str
    settings: Camera
    feed: Feed
    moves: MoveDetector | None
    due: float = 0.0
    dropped: int = 0  # frames that the outputs have been told of
    report: CameraReport | None = None


class Cameras:
    """`select` is called on other threads, but only while the caller waits for the next round."""

    def __init__(self, config: Config, select: Select, outputs: Sequence[Output] = ()) -> None:
        self._select, self._outputs, self._news = select, outputs, Event()
        self._watched: dict[str, _Watched] = {}
        for name, camera in config.cameras.items():
            moves = MoveDetector(camera, view_folder(config, name)) if camera.fixed else None
            self._watched[name] = _Watched(name, camera, open_feed(camera, self._news), moves)
        self._pool = ThreadPoolExecutor(cores())
        self.failed: set[str] = set()  # the cameras that have a problem

    def close(self) -> None:
        for camera in self._watched.values():
            camera.feed.stop()
        self._pool.shutdown()

    def rounds(self, stopping: Event) -> Iterator[list[Shot]]:
        """Frames for about one batch at a time, each taken only when the caller is ready for it.

        It ends when all sources have, which only files do.
        """
        cameras = self._watched.values()
        while not stopping.is_set():
            self._news.clear()
            over = all(camera.feed.ended for camera in cameras)
            for camera in cameras:
                self._check_feed(camera)
            waiting = sorted((c for c in cameras if c.feed.fresh), key=lambda c: c.due)
            now = time.monotonic()
            if due := [camera for camera in waiting if camera.due <= now or camera.feed.ended]:
                yield self._shoot(_first_batch(due))
            elif over:
                return
            else:
                self._news.wait(min(waiting[0].due - now if waiting else 1, GLANCE_SECONDS))

    def answered(self, name: str, backbone: Backbone | None = None) -> None:
        """Note that a camera's frame has got its answers, or was collected."""
        facts = {"provider": backbone.provider} if backbone else {}
        if backbone and backbone.provider_failure:
            facts["provider_failure"] = backbone.provider_failure[:WORDS_CHARACTERS]
        if not self._watched[name].feed.trouble:
            self._report(self._watched[name], None, None, **facts)

    def unanswered(self, name: str | None, cause: str) -> None:
        """Note why a camera's frame has got no answers. Without a name, no camera's would."""
        for camera in self._watched.values():
            is_online = camera.report and not camera.report.problem
            if camera.name == name or (name is None and is_online):
                self._report(camera, "unanswered", cause)

    def _check_feed(self, camera: _Watched) -> None:
        feed = camera.feed
        if frames := feed.dropped - camera.dropped:
            camera.dropped += frames
            for output in self._outputs:
                output.count_dropped(camera.name, frames)
        if trouble := feed.trouble:
            self._report(camera, "offline", trouble)
        elif feed.ended and not feed.fresh and camera.name not in self.failed:
            self._report(camera, "offline", "its video has ended")
            self.failed.remove(camera.name)

    def _report(
        self, camera: _Watched, problem: Problem | None, cause: str | None, **facts: Any
    ) -> None:
        """Log what has changed in a camera's report, and pass the report on if anything has."""
        old, moved = camera.report or CameraReport(), camera.moves and camera.moves.view.move
        cause = cause and cause[:WORDS_CHARACTERS]
        since = old.since if camera.report and problem == old.problem else time.time()
        new = replace(old, problem=problem, cause=cause, since=since, moved=moved, **facts)
        (self.failed.add if problem else self.failed.discard)(camera.name)
        if new == camera.report:
            return
        if problem and cause != old.cause:
            logs.warning(f"camera {problem}", camera=camera.name, cause=cause)
        elif not problem and since != old.since:
            logs.info("camera online", camera=camera.name)
        if moved and not old.moved:
            pictures = {"before": moved.before, "after": moved.after}
            logs.warning("camera moved", camera=camera.name, cause=str(moved), **pictures)
        elif old.moved and not moved:
            logs.info("camera in place", camera=camera.name)
        camera.report = new
        for output in self._outputs:
            output.report(camera.name, new)

    def _shoot(self, cameras: list[_Watched]) -> list[Shot]:
        shots, now = [], time.monotonic()
        for camera, job in [(camera, self._pool.submit(self._shot, camera)) for camera in cameras]:
            try:
                if not (shot := job.result()):
                    continue
            except Exception as error:  # whatever it is, it stays this camera's own
                cause = str(error) if isinstance(error, Unreadable) else type(error).__name__
                self._report(camera, "offline", cause)
            else:
                shots.append(shot)
                for output in self._outputs:
                    output.show(camera.name, shot.frame)
            # A late camera keeps its beat, but does not make up for turns that it has missed.
            on_time = camera.due + (interval := 1 / camera.settings.rate)
            camera.due = on_time if on_time > now else now + interval
        return shots

    def _shot(self, camera: _Watched) -> Shot | None:
        if camera.moves and (moved := camera.moves.realigned()):
            regions = {name: moved.get(name, box) for name, box in camera.settings.regions.items()}
            camera.settings = replace(camera.settings, regions=regions)
            camera.feed.set_regions(camera.settings)
        if not (frame := camera.feed.take()):
            return None
        moment = datetime.now(UTC) - timedelta(seconds=time.monotonic() - frame.arrived)
        if camera.moves:
            camera.moves.look(frame, moment.timestamp())
        crops = {region: frame.crop(region) for region in self._select(camera.name, frame)}
        return Shot(camera.name, frame, moment, crops)


def _first_batch(due: list[_Watched]) -> list[_Watched]:
    """As many of the cameras as fit in one batch, and at least one."""
    rows = list(accumulate(len(camera.settings.regions) or 1 for camera in due))
    return due[: max(bisect_right(rows, BATCH), 1)]
