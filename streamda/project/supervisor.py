"""Keeps a project's daemon and cameras running, as far as its files allow."""

import fcntl
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from threading import Event, Thread
from urllib.parse import urlsplit

from streamda.daemon import logs
from streamda.extras import WATCH, WATCH_MODULES, install_command
from streamda.project import simulated
from streamda.project.children import Part
from streamda.project.folder import PAGE_PORTS, Project, free_port, is_free
from streamda.project.live import LiveFiles

TICK_SECONDS = 0.25
QUIET_SECONDS = 1.5  # The cameras restart so long after an edit, so a run of edits is one restart.
LEAVING_SECONDS = 15  # The daemon of a `start` that was killed may hold its port for so long.


@contextmanager
def claiming(project: Project, port: int | None) -> Iterator[tuple[int, str]]:
    """Hold the folder's lock, and yield the page's port and token.

    The lock's file holds the link, so that an open page goes on after a restart, and so that the
    operator of a service can look it up.
    """
    descriptor = os.open(project.root / ".link", os.O_RDWR | os.O_CREAT, 0o600)
    with os.fdopen(descriptor, "r+") as file:
        link = file.read().strip()
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(f"{project.root} is already started; its page is at {link}") from None
        kept = re.search(r":(\d+)/([\w-]+)/$", link)
        if kept and is_free(int(kept[1])):  # If not, an open page may have leaked the token.
            last_port, token = int(kept[1]), kept[2]
        else:
            last_port, token = 0, secrets.token_urlsafe(24)
        port = (last_port if port is None else port) or free_port(PAGE_PORTS)
        file.truncate(file.seek(0))
        print(f"http://127.0.0.1:{port}/{token}/", file=file, flush=True)
        _await_port(project)
        yield port, token


def _await_port(project: Project) -> None:
    """Wait until the daemon's port is free, since another folder's daemon may be using it."""
    endpoint, deadline = project.endpoint(), time.monotonic() + LEAVING_SECONDS
    while not is_free(urlsplit(endpoint).port or 0):
        if time.monotonic() > deadline:
            raise OSError(f"{endpoint} is in use; give `bind` another port in streamda.toml")
        time.sleep(TICK_SECONDS)


def missing_libraries() -> str | None:
    """What to install before there can be cameras, if anything."""
    if all(map(find_spec, WATCH_MODULES)):
        return None
    return f"cameras need more libraries: run `{install_command(*WATCH)}`, then start again"


class Supervisor:
    """The daemon runs once there is a model, and the cameras once there are any."""

    def __init__(self, project: Project) -> None:
        self._project, self._stopping = project, Event()
        serve = ["streamda", "serve", project.model.name, "--config", project.settings_file.name]
        self._daemon = Part("daemon", serve, project.root)
        self._cameras = Part("cameras", ["streamda.project.watching"], project.root)
        self._names: list[str] = []  # of the cameras
        self._wanted: object = None  # The cameras' process restarts whenever this changes.
        self._thread = Thread(target=self._run, name="supervisor")
        self._thread.start()

    def troubles(self) -> list[str]:
        """A sentence on each part that has lately died."""
        parts = (part for part in (self._daemon, self._cameras) if part.trouble)
        return [f"the {x.name} stopped, and will be started again: {x.trouble}" for x in parts]

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        with closing(self._daemon), closing(self._cameras):
            while not self._stopping.wait(TICK_SECONDS):
                try:
                    self._tick()
                except OSError as error:  # such as a full disk
                    logs.warning("cannot start a part", cause=str(error))
                    self._stopping.wait(5)

    def _tick(self) -> None:
        project, file = self._project, self._project.cameras_file
        model = project.model.stat().st_mtime if project.model.exists() else None
        self._daemon.keep(model)
        # The page says what is wrong with a file, and the cameras go on as they were meanwhile.
        with suppress(ValueError):
            cameras = {} if missing_libraries() else project.cameras()
            self._names = list(cameras)
            if not cameras:
                self._wanted = None
            elif abs(time.time() - file.stat().st_mtime) > QUIET_SECONDS:
                self._wanted = file.read_bytes(), model is None
            if any(camera.source == simulated.SOURCE for camera in cameras.values()):
                simulated.save_frame(project)
        if self._cameras.keep(self._wanted):
            for name in self._names:  # Otherwise the page would show their last states as live.
                LiveFiles(project.live, name).forget()
