"""`watch` for the project in the working folder. Until there is a model, it only keeps crops."""

import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

from streamda.cameras import loop
from streamda.cameras.feeds import Frame
from streamda.cameras.outputs import Output, Result
from streamda.daemon import logs
from streamda.pictures.cameras_file import Crops, read_config
from streamda.pictures.raw import visible
from streamda.project.folder import Project
from streamda.project.live import Live, LiveFiles, RegionState
from streamda.wire.cameras import CameraReport

SELDOM_SECONDS = 5  # Frames that come less often are all saved, or a reader would wait for long.


class ToPage(Output):
    """Writes what the page shows. A full disk leaves that stale, and stops no camera."""

    def __init__(self, folder: Path, cameras: Iterable[str]) -> None:
        self._files = {name: LiveFiles(folder, name) for name in cameras}
        self._live = {name: Live(size=files.read().size) for name, files in self._files.items()}
        self._shown = dict.fromkeys(self._files, -float("inf"))
        for camera in self._files:  # What an earlier run knew is out of date.
            self._write(camera)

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
    config = read_config(project.cameras_file)
    config.crops = config.crops or Crops(str(project.crops))
    outputs = [ToPage(project.live, config.cameras)]
    if project.model.exists():
        loop.watch(config, project.connect, None, stopping, outputs)
    else:
        loop.collect(config, stopping, outputs)


if __name__ == "__main__":
    try:
        _watch(Project(Path.cwd()))
    except (ValueError, OSError) as error:
        sys.exit(str(error))
