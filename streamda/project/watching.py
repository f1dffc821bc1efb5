"""Runs `watch` on the working folder's project. Until there is a model, it only keeps crops."""

import signal
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread

from streamda.cameras import loop
from streamda.cameras.outputs import Output, Result
from streamda.client.client import Client
from streamda.daemon import logs
from streamda.pictures.cameras_file import Crops, read_outputs, resolved
from streamda.pictures.decoding import Frame
from streamda.pictures.raw import visible
from streamda.project import simulated
from streamda.project.folder import Project
from streamda.project.live import Live, LiveFiles
from streamda.wire.cameras import CameraReport

SELDOM_SECONDS = 5  # If frames come less often, each is saved, whether or not the page asks.


class ToPage(Output):
    """Writes what the page shows, and begins by forgetting the states of an earlier run."""

    def __init__(self, folder: Path, cameras: Iterable[str]) -> None:
        self._files = {name: LiveFiles(folder, name) for name in cameras}
        self._live = {name: Live(size=files.read().size) for name, files in self._files.items()}
        self._shown = dict.fromkeys(self._files, -float("inf"))
        for name, files in self._files.items():
            files.write(self._live[name])

    def show(self, camera: str, frame: Frame) -> None:
        files, live, now = self._files[camera], self._live[camera], time.monotonic()
        if now - self._shown[camera] > SELDOM_SECONDS or files.wanted.exists():
            live.size = frame.size
            files.write_frame(visible(frame.picture))
            files.write(live)
        self._shown[camera] = now

    def change(self, results: Sequence[Result]) -> None:
        live = self._live[camera := results[0].camera]
        live.states |= {result.region: result.state for result in results}
        self._files[camera].write(live)

    def report(self, camera: str, report: CameraReport) -> None:
        self._live[camera].report = report
        self._files[camera].write(self._live[camera])


def _watch(project: Project) -> None:
    stopping = Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    logs.configure("text")
    config, cameras = read_outputs(project.cameras_file), project.cameras()
    config.crops, config.cameras = config.crops or Crops(str(project.crops)), {}
    page, missing = ToPage(project.live, cameras), []
    if is_simulated := any(camera.source == simulated.SOURCE for camera in cameras.values()):
        simulated.save_frame(project)
    for name, camera in cameras.items():
        try:
            config.cameras[name] = resolved(camera, project.root)
        except ValueError as error:  # An unplugged camera must not stop the others.
            logs.warning("camera offline", camera=name, cause=str(error))
            page.report(name, CameraReport("offline", str(error), time.time()))
            missing.append(camera)

    def tend_sources() -> None:
        """Draw the simulated frames, and have this process restarted if a source appears."""
        while not stopping.wait(1):
            with suppress(OSError):  # The camera then reads as offline.
                if is_simulated:
                    simulated.save_frame(project)
            for camera in missing:
                with suppress(ValueError):
                    resolved(camera, project.root)
                    stopping.set()

    Thread(target=tend_sources, daemon=True).start()
    if not config.cameras:
        stopping.wait()
    elif project.model.exists():
        loop.watch(config, partial(Client, project.endpoint), None, stopping, [page])
    else:
        loop.collect(config, stopping, [page])


if __name__ == "__main__":
    try:
        _watch(Project(Path.cwd()))
    except (ValueError, OSError) as error:
        sys.exit(str(error))
