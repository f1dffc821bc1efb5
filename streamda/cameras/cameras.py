"""Takes the cameras' frames as fast as the machine allows, and reports each camera's problems."""

import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

from msgspec.structs import replace

from streamda.cameras.answers import Shot, Tracker
from streamda.cameras.feeds import open_feed
from streamda.cameras.following import Served
from streamda.cameras.moves import MoveDetector
from streamda.cameras.outputs import Output
from streamda.cameras.placing import place_regions
from streamda.cameras.views import view_folder
from streamda.daemon import logs
from streamda.inputs import REF_CHARACTERS
from streamda.pictures.backbone.network import cores
from streamda.pictures.cameras_file import Config
from streamda.pictures.decoding import Frame, Still
from streamda.pictures.names import crop_name
from streamda.pictures.raw import is_raw
from streamda.pictures.regions import Pixels, fragment
from streamda.pictures.stills import Unreadable
from streamda.wire.cameras import WORDS_CHARACTERS, CameraReport, Problem

GLANCE_SECONDS = 0.25  # how often an idle loop looks for silent cameras, and for a stop
ENDED = "its video has ended"


class Watched:
    """One camera, with its feed, its regions and its report."""

    def __init__(self, name: str, config: Config, outputs: Sequence[Output], news: Event) -> None:
        camera = self._camera = replace(config.cameras[name])
        self.name, self.tracker, self.feed = name, Tracker(name, camera), open_feed(camera, news)
        self.report: CameraReport | None = None
        self._config, self._outputs = config, outputs
        self._moves = MoveDetector(camera, view_folder(config, name)) if camera.fixed else None
        self._fault: str | None = None  # why its last frame could not be cut into crops
        self._dropped = 0  # the dropped frames that the outputs have already counted

    def shoot(self, served: Served | None) -> Shot | None:
        """Take the newest frame, and crop and embed the regions that need a new answer."""
        try:
            return self._shoot(served)
        except Exception as error:  # Whatever it is, it must not stop the other cameras.
            self._fault = str(error) if isinstance(error, Unreadable) else repr(error)
            self.tracker.start_over()
            return None

    def check(self) -> None:
        """Count the feed's dropped frames, and report the camera if it has gone offline."""
        if frames := self.feed.dropped - self._dropped:
            self._dropped += frames
            for output in self._outputs:
                output.count_dropped(self.name, frames)
        if trouble := self.feed.trouble or self._fault:
            self._report("offline", trouble)
        elif self.feed.ended and not self.feed.fresh and not (self.report and self.report.problem):
            self._report("offline", ENDED)

    def answered(self) -> None:
        """Note that the last frame has got its answers, or was collected."""
        self.feed.is_calm = self.tracker.is_calm
        if not self.feed.trouble:
            self._report(None, None)

    def unanswered(self, cause: str) -> None:
        """Report that the last frame has got no answers, and why."""
        self.tracker.start_over()
        self._report("unanswered", cause)

    def _shoot(self, served: Served | None) -> Shot | None:
        if self._moves and (moved := self._moves.realigned()):
            regions = {name: moved.get(name, box) for name, box in self._camera.regions.items()}
            self._camera = replace(self._config.cameras[self.name], regions=regions)
        if not (frame := self.feed.take()):
            return None
        boxes, self._fault = place_regions(self.name, self._camera, frame.size), None
        moment = datetime.now(UTC) - timedelta(seconds=time.monotonic() - frame.arrived)
        if self._moves:
            self._moves.look(frame, boxes, moment.timestamp())
        crops, refs = self.tracker.look(frame, boxes, served), {}
        for region, crop in crops.items():
            own = None if self._config.crops else _folder_ref(frame, boxes[region])
            refs[region] = own or crop_name(self.name, region, moment, is_raw(crop))
        return Shot(frame, moment, crops, refs)

    def _report(self, problem: Problem | None, cause: str | None) -> None:
        """Log what has changed in the report, and pass the report on if anything has."""
        old, moved = self.report or CameraReport(), self._moves.view.move if self._moves else None
        since = old.since if self.report and problem == old.problem else time.time()
        new = CameraReport(problem, cause and cause[:WORDS_CHARACTERS], since, moved)
        if served := self.tracker.served:
            provider, failure = served.backbone.provider, served.backbone.provider_failure
            failure = failure and failure[:WORDS_CHARACTERS]
            new = replace(new, provider=provider, provider_failure=failure)
        if new == self.report:
            return
        if problem and new.cause != old.cause:
            logs.warning(f"camera {problem}", camera=self.name, cause=new.cause)
        elif not problem and since != old.since:
            logs.info("camera online", camera=self.name)
        if moved and not old.moved:
            pictures = {"before": moved.before, "after": moved.after}
            logs.warning("camera moved", camera=self.name, cause=str(moved), **pictures)
        elif old.moved and not moved:
            logs.info("camera in place", camera=self.name)
        self.report = new
        for output in self._outputs:
            output.report(self.name, new)


def _folder_ref(frame: Frame, box: Pixels) -> str | None:
    """Return a ref to a region of a picture in the camera's own folder, or None if there is none.

    The checksum keeps a review from showing a later picture of the same name.
    """
    if not (isinstance(frame, Still) and frame.path):
        return None
    part = "" if box == (0, 0, *frame.size) else f"{fragment(box)}&"
    ref = f"{frame.path}#{part}crc={frame.checksum}"
    return ref if len(ref) <= REF_CHARACTERS and ref.isprintable() else None


def take_shots(
    config: Config, served: Mapping[str, Served], outputs: Sequence[Output], stopping: Event
) -> Generator[tuple[Watched, Shot]]:
    """Yield the cameras' frames until `stopping` is set, or until all are files that have ended.

    A frame is taken only when a core is free for it, so a slow machine adds no lag. `served` holds
    each camera's model, and may change.
    """
    news = Event()
    cameras = [Watched(name, config, outputs, news) for name in config.cameras]
    pool = ThreadPoolExecutor(cores())
    try:
        while not stopping.is_set():
            news.clear()
            is_over = all(camera.feed.ended and not camera.feed.fresh for camera in cameras)
            for camera in cameras:
                camera.check()
            if is_over:
                failed = [x.name for x in cameras if x.report and x.report.cause != ENDED]
                if failed:
                    raise ValueError(f"ended without answers for {', '.join(failed)}")
                return
            waiting = [camera for camera in cameras if camera.feed.fresh]
            shots = pool.map(lambda camera: camera.shoot(served.get(camera.name)), waiting)
            for camera, shot in zip(waiting, shots, strict=True):
                if shot:
                    for output in outputs:
                        output.show(camera.name, shot.frame)
                    yield camera, shot
            news.wait(GLANCE_SECONDS)
    finally:
        for camera in cameras:
            camera.feed.stop()
        pool.shutdown(cancel_futures=True)
