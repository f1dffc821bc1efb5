"""`watch` for the project in the working folder. Until there is a model, it only keeps crops."""

import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from streamda.cameras import loop
from streamda.cameras.feeds import Frame
from streamda.cameras.outputs import Output, Result
from streamda.daemon import logs
from streamda.pictures.cameras_file import Camera, Crops, read_outputs, resolved
from streamda.pictures.raw import visible
from streamda.project.folder import Project
from streamda.project.live import LiveFiles, RegionState
from streamda.wire.cameras import CameraReport

SELDOM_SECONDS = 5  # If frames come less often, each is saved, whether or not the page asks.
RETRY_SECONDS = 3  # between two looks for a source that was missing


class ToPage(Output):
    """Writes what the page shows. A full disk leaves that stale, and stops no camera."""

    def __init__(self, folder: Path, cameras: Iterable[str]) -> None:
        self._files = {name: LiveFiles(folder, name) for name in cameras}
        self._live = {name: files.forget() for name, files in self._files.items()}
        self._shown = dict.fromkeys(self._files, -float("inf"))

    def show(self, camera: str, frame: Frame) -> None:
        files, now = self._files[camera], time.monotonic()
        if now - self._shown[camera] > SELDOM_SECONDS or files.wanted.exists():
            with suppress(OSError):
                files.write_frame(visible(frame.picture))
        self._shown[camera] = now
        if self._live[camera].size != frame.size:
            self._live[camera].size = frame.size
            self._write(camera)

    def change(self, results: Sequence[Result]) -> None:
        for x in results:
            state = RegionState(x.state, x.confidence, x.since.timestamp())
            self._live[x.camera].states[x.region] = state
        self._write(results[0].camera)

    def report(self, camera: str, report: CameraReport) -> None:
        self._live[camera].report = report
        self._write(camera)

    def _write(self, camera: str) -> None:
        with suppress(OSError):
            self._files[camera].write(self._live[camera])


def _watch(project: Project) -> None:
    stopping = Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    logs.configure("text")
    config, cameras = read_outputs(project.cameras_file), project.cameras()
    config.crops = config.crops or Crops(str(project.crops))
    page, missing = ToPage(project.live, cameras), []
    config.cameras = {}
    for name, camera in cameras.items():
        try:
            config.cameras[name] = resolved(camera, project.root)
        except ValueError as error:  # An unplugged camera must not stop the others.
            logs.warning("camera offline", camera=name, cause=str(error))
            page.report(name, CameraReport("offline", str(error), time.time()))
            missing.append(camera)
    Thread(target=_stop_once_found, args=[missing, project.root, stopping], daemon=True).start()
    if not config.cameras:
        stopping.wait()
    elif project.model.exists():
        loop.watch(config, project.connect, None, stopping, [page])
    else:
        loop.collect(config, stopping, [page])


def _stop_once_found(missing: list[Camera], folder: Path, stopping: Event) -> None:
    """End this process when a missing source appears. The supervisor then starts it again."""
    while missing and not stopping.wait(RETRY_SECONDS):
        for camera in missing:
            with suppress(ValueError):
                resolved(camera, folder)
                stopping.set()


if __name__ == "__main__":
    try:
        _watch(Project(Path.cwd()))
    except (ValueError, OSError) as error:
        sys.exit(str(error))
