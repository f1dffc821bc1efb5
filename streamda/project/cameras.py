"""Adding cameras to a project, editing their regions, and telling what each one sees."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from msgspec.structs import asdict

from streamda.extras import WATCH, WATCH_MODULES, install_command
from streamda.pictures.cameras_file import Camera, resolved
from streamda.pictures.raw import visible
from streamda.pictures.regions import Box, in_shares, place
from streamda.pictures.stills import Unreadable
from streamda.project import simulated
from streamda.project.folder import CROPS, Project, read_toml
from streamda.project.live import Live, LiveFiles
from streamda.wire.messages import check_stream_name


def missing_libraries() -> str | None:
    """What to install before there can be cameras, if anything. The page starts without them."""
    if all(map(find_spec, WATCH_MODULES)):
        return None
    return f"cameras need more libraries: run `{install_command(*WATCH)}`, then start again"


class Cameras:
    """Each edit goes into the cameras' file, which keeps its comments."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def add(self, camera: str, source: str, user: str = "", password: str = "") -> None:
        """Add a camera once it has given a frame, or raise ValueError with the cause."""
        if missing := missing_libraries():
            raise ValueError(missing)
        from streamda.cameras.feeds import first_frame

        project, source = self._project, _with_login(source.strip(), user, password)
        if check_stream_name(camera) in project.cameras():
            raise ValueError(f"there is a camera called {camera!r} already")
        if source == simulated.SOURCE:
            simulated.save_frame(project)
        try:
            frame = first_frame(resolved(Camera(source), project.root))
        except Unreadable as error:
            raise ValueError(f"the camera gave no picture: {error}") from None
        with self._editing() as file:
            if "crops" not in read_toml(project.cameras_file):
                file.set(("crops", "folder"), CROPS)
            file.set_camera(camera, source=source, size=list(frame.size))
        if source == simulated.SOURCE:  # The third bay is left for the user to draw.
            for number, box in enumerate(simulated.BAYS[:2], 1):
                self.set_region(camera, f"bay {number}", box)
        LiveFiles(project.live, camera).write_frame(visible(frame.picture))

    def remove(self, camera: str) -> None:
        """Stop watching a camera. Its crops and labels stay."""
        with self._editing() as file:
            self._project.camera(camera)  # which raises if there is none
            file.set(("cameras", camera), None)

    def set_region(self, camera: str, region: str, box: Box, was: str | None = None) -> None:
        """Add or move a region. To rename one, give its old name as `was`."""
        with self._editing() as file:
            if (old := self._project.camera(camera)).size:
                place({region: box}, old.size)  # which raises if it reaches outside the frame
            if was and was != region:
                if region in old.regions:
                    raise ValueError(f"{camera} has a region called {region!r} already")
                self._take_out(file, camera, was)
                file.set_camera(camera, states={region: old.states.get(was)})
            file.set_camera(camera, regions={region: [round(side, 4) for side in box]})

    def remove_region(self, camera: str, region: str) -> None:
        with self._editing() as file:
            self._take_out(file, camera, region)

    def _take_out(self, file: Any, camera: str, region: str) -> None:
        if region not in self._project.camera(camera).regions:
            raise ValueError(f"{camera} has no region {region!r}")
        file.set_camera(camera, regions={region: None}, states={region: None})

    def describe(self, only: str | None, is_watched: bool) -> list[dict[str, Any]]:
        """Each camera's regions as shares of its frame, and what `watch` last said of it."""
        project, found = self._project, []
        for name, camera in ({only: project.camera(only)} if only else project.cameras()).items():
            live = LiveFiles(project.live, name).read()
            size = camera.size or live.size or (16, 9)
            boxes = [{"name": x, "box": in_shares(box, size)} for x, box in camera.regions.items()]
            facts = {"name": name, "size": size, "regions": boxes}
            found.append(asdict(live if is_watched else Live()) | facts)
        return found

    @contextmanager
    def _editing(self) -> Iterator[Any]:
        """One edit at a time, across the page's threads and any commands."""
        from streamda.pictures.cameras_editing import editing

        with self._project.settings_file.open() as lock:  # An edit replaces the cameras' own file.
            fcntl.flock(lock, fcntl.LOCK_EX)
            with editing(self._project.cameras_file) as file:
                yield file


def _with_login(source: str, user: str, password: str) -> str:
    """The address with this login in it, whatever signs the two hold."""
    scheme, separator, rest = source.partition("://")
    if not source:
        raise ValueError("give the camera's address")
    if not (separator and (user or password)):
        return source
    if "@" in rest.partition("/")[0]:
        raise ValueError("the address holds a login already; give the login only once")
    return f"{scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{rest}"
