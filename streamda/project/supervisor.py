"""Keeps a project's daemon and cameras running, as far as its files allow."""

import fcntl
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from streamda.project.cameras import missing_libraries
from streamda.project.children import TICK_SECONDS, Part
from streamda.project.folder import PAGE_PORTS, Project, free_port, is_free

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
        yield port, token


@contextmanager
def running_parts(project: Project) -> Iterator[list[Part]]:
    """Run the daemon once there is a model, and the cameras once there are any."""
    watched: object = None

    def daemon_inputs() -> float | None:
        return project.model.stat().st_mtime if project.model.exists() else None

    def camera_inputs() -> object:
        nonlocal watched
        # The page says what is wrong with a file, and the cameras go on as they were meanwhile.
        with suppress(ValueError):
            if missing_libraries() or not project.cameras():
                watched = None
            elif abs(time.time() - project.cameras_file.stat().st_mtime) > QUIET_SECONDS:
                watched = project.cameras_file.read_bytes(), project.model.exists()
        return watched

    deadline = time.monotonic() + LEAVING_SECONDS
    while not is_free(urlsplit(project.endpoint).port or 0):  # Another folder's daemon may have it.
        if time.monotonic() > deadline:
            raise OSError(f"{project.endpoint} is in use; change `bind` in streamda.toml")
        time.sleep(TICK_SECONDS)
    serve = ["streamda", "serve", project.model.name, "--config", project.settings_file.name]
    watch = ["streamda.project.watching"]
    with (
        closing(Part("daemon", serve, project.root, daemon_inputs)) as daemon,
        closing(Part("cameras", watch, project.root, camera_inputs)) as cameras,
    ):
        yield [daemon, cameras]
