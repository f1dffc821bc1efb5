"""Adding cameras to a project, editing their regions, and telling what each one sees."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import structs

from streamda.extras import WATCH, WATCH_MODULES, install_command
from streamda.pictures.cameras_file import Camera, resolved
from streamda.pictures.names import slug
from streamda.pictures.raw import visible
from streamda.pictures.regions import Box, in_shares, place, same_shape
from streamda.pictures.stills import Unreadable
from streamda.project import simulated
from streamda.project.folder import CROPS, Project, read_toml
from streamda.project.live import Live, LiveFiles
from streamda.wire.messages import check_stream_name


def missing_libraries() -> str | None:
    """Say what must be installed for cameras to work, if anything. The page starts without it."""
    if all(map(find_spec, WATCH_MODULES)):
        return None
    return f"cameras need more libraries: run `{install_command(*WATCH)}`, then start again"


class Cameras:
    """Edits the cameras and regions in a project's cameras.toml, and keeps its comments."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def add(
        self, camera: str, source: str, user: str = "", password: str = "", replace: bool = False
    ) -> None:
        """Add a camera once it has given a frame, or raise ValueError with the cause.

        With `replace`, a camera of that name gets the new source, and keeps its other settings.
        """
        if missing := missing_libraries():
            raise ValueError(missing)
        from streamda.cameras.feeds import first_frame

        project, source = self._project, _with_login(source.strip(), user, password)
        if (old := project.cameras().get(check_stream_name(camera))) and not replace:
            raise ValueError(f"there is a camera called {camera!r} already")
        new = structs.replace(old, source=source) if old else Camera(source)
        if source == simulated.SOURCE:
            simulated.save_frame(project)
        try:
            frame = first_frame(resolved(new, project.root))
        except Unreadable as error:
            raise ValueError(f"the camera gave no picture: {error}") from None
        with self._editing() as file:
            if "crops" not in read_toml(project.cameras_file):
                file.set(("crops", "folder"), CROPS)
            file.set_camera(camera, source=source)
            if not old or (old.size and not same_shape(old.size, frame.size)):
                size = new.size or frame.size  # Each region keeps its share of the frame.
                shares = {x: _rounded(in_shares(box, size)) for x, box in new.regions.items()}
                file.set_camera(camera, size=list(frame.size), regions=shares)
        if source == simulated.SOURCE and not old:  # The third bay is left for the user to draw.
            for number, box in enumerate(simulated.BAYS[:2], 1):
                self.set_region(camera, f"bay {number}", box)
        files = LiveFiles(project.live, camera)
        files.write_frame(visible(frame.picture))
        files.write(Live(size=frame.size))  # This clears the trouble of an earlier address.

    def remove(self, camera: str) -> None:
        """Stop watching a camera. Its crops and labels stay."""
        with self._editing() as file:
            self._project.camera(camera)  # which raises if there is none
            file.set(("cameras", camera), None)
        LiveFiles(self._project.live, camera).frame.unlink(missing_ok=True)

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
            file.set_camera(camera, regions={region: _rounded(box)})
        if was and not self._project.model.exists():  # Later, a crop's path is its ref.
            self._rename_crops(camera, was, region)

    def _rename_crops(self, camera: str, was: str, region: str) -> None:
        """Give a region's unnamed crops its new name, so that they are still offered for naming."""
        named = {file.name for file in self._project.source_pictures()}
        for file in list(self._project.crops.glob(f"{slug(camera)}/*/*/*Z_{slug(was)}.*")):
            time, _, shown = file.stem.partition("_")
            if shown == slug(was) and file.name not in named:
                file.rename(file.with_stem(f"{time}_{slug(region)}"))

    def realign(self, camera: str) -> None:
        """Move the regions of a camera that has moved to where their scene now is."""
        from streamda.cameras import views

        with self._lock():
            views.realign(self._project.cameras_file, camera)

    def remove_region(self, camera: str, region: str) -> None:
        with self._editing() as file:
            self._take_out(file, camera, region)

    def _take_out(self, file: Any, camera: str, region: str) -> None:
        if region not in self._project.camera(camera).regions:
            raise ValueError(f"{camera} has no region {region!r}")
        file.set_camera(camera, regions={region: None}, states={region: None})

    def describe(self, only: str | None, is_watched: bool) -> list[dict[str, Any]]:
        """Return each camera's regions as shares of its frame, and its last report and states."""
        project, found = self._project, []
        for name, camera in ({only: project.camera(only)} if only else project.cameras()).items():
            live = LiveFiles(project.live, name).read()
            size = camera.size or live.size or (16, 9)
            boxes = [{"name": x, "box": in_shares(box, size)} for x, box in camera.regions.items()]
            source = _without_secrets(camera.source)
            facts = {"name": name, "source": source, "size": size, "regions": boxes}
            found.append(structs.asdict(live if is_watched else Live()) | facts)
        return found

    @contextmanager
    def _editing(self) -> Iterator[Any]:
        from streamda.pictures.cameras_editing import editing

        with self._lock(), editing(self._project.cameras_file) as file:
            yield file

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Allow one edit at a time, across the page's threads and any commands."""
        with self._project.settings_file.open() as lock:  # An edit replaces the cameras' own file.
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _rounded(box: Box) -> list[float]:
    return [round(side, 4) for side in box]


def _without_secrets(source: str) -> str:
    """Return only the host of an address, since some cameras take their password in the path."""
    if not set(source) & set(":@=?"):
        return source
    with suppress(ValueError):
        url = urlsplit(source)
        if url.hostname and "@" not in url.path + url.query + url.fragment:
            return f"{url.scheme}://{url.hostname}"
    return "…"


def _with_login(source: str, user: str, password: str) -> str:
    """Return the address with the user and the password in it, both URL-encoded."""
    scheme, separator, rest = source.partition("://")
    if not source:
        raise ValueError("give the camera's address")
    if not (separator and (user or password)):
        return source
    if "@" in rest.partition("/")[0]:
        raise ValueError("the address holds a login already; give the login only once")
    return f"{scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{rest}"
