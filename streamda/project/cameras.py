"""Adding cameras to a project, editing their regions, and telling what each one sees."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import msgspec

from streamda.pictures.cameras_file import Camera, resolved
from streamda.pictures.names import slug
from streamda.pictures.raw import visible
from streamda.pictures.regions import Box, in_shares, place, same_shape
from streamda.pictures.stills import Unreadable
from streamda.project import simulated
from streamda.project.folder import CROPS, Project, read_toml
from streamda.project.live import Live, LiveFiles
from streamda.project.supervisor import missing_libraries
from streamda.wire.messages import check_stream_name

if TYPE_CHECKING:
    from streamda.pictures.cameras_editing import CamerasFile


def add_camera(project: Project, name: str, source: str, *, replace: bool = False) -> None:
    """Add a camera once it has given a frame, or raise ValueError with the cause.

    With `replace`, a camera of that name gets the new source, and keeps its regions and settings.
    """
    if missing := missing_libraries():
        raise ValueError(missing)
    from streamda.cameras.feeds import first_frame

    if (old := project.cameras().get(check_stream_name(name))) and not replace:
        raise ValueError(f"there is a camera called {name!r} already")
    if not source:
        raise ValueError("give the camera's address")
    camera = msgspec.structs.replace(old, source=source) if old else Camera(source)
    if source == simulated.SOURCE:
        simulated.save_frame(project)
    try:
        frame = first_frame(resolved(camera, project.root))
    except Unreadable as error:
        raise ValueError(f"the camera gave no picture: {error}") from None
    with _editing(project) as file:
        if not (project.cameras_file.exists() and "crops" in read_toml(project.cameras_file)):
            file.set(("crops", "folder"), CROPS)
        file.set_camera(name, source=source)
        if not old or (old.size and not same_shape(old.size, frame.size)):
            file.set_camera(name, size=list(frame.size))
            for region, box in camera.regions.items():  # Each keeps its share of the frame.
                file.set_region(name, region, _rounded(in_shares(box, camera.size or frame.size)))
        if source == simulated.SOURCE and not old:  # The third bay is left for the user to draw.
            for number, box in enumerate(simulated.BAYS[:2], 1):
                file.set_region(name, f"bay {number}", _rounded(box))
    files = LiveFiles(project.live, name)
    files.write_frame(visible(frame.picture))
    files.write(Live(size=frame.size))


def with_login(source: str, user: str, password: str) -> str:
    """The address with this login in it, whatever signs the two hold."""
    scheme, separator, rest = source.partition("://")
    if not (separator and (user or password)):
        return source
    if "@" in rest.partition("/")[0]:
        raise ValueError("the address holds a login already; give the login only once")
    return f"{scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{rest}"


def remove_camera(project: Project, name: str) -> None:
    """Stop watching a camera. Its crops and labels stay."""
    with _editing(project) as file:
        project.camera(name)
        file.remove_camera(name)
    LiveFiles(project.live, name).delete()


def set_region(
    project: Project, camera: str, region: str, box: Box, was: str | None = None
) -> None:
    """Add or move a region. To rename one, give its old name as `was`."""
    with _editing(project) as file:
        old = project.camera(camera)
        if old.size:
            place({region: box}, old.size)  # raises if it reaches outside the frame
        if was and was != region:
            if region in old.regions:
                raise ValueError(f"{camera} has a region called {region!r} already")
            _remove_region(file, project, camera, was)
            file.set(("cameras", camera, "states", region), old.states.get(was))
        file.set_region(camera, region, _rounded(box))
    if was and not project.model.exists():  # Later, the daemon knows crops by their paths.
        _rename_crops(project, camera, was, region)


def remove_region(project: Project, camera: str, region: str) -> None:
    with _editing(project) as file:
        _remove_region(file, project, camera, region)


def _remove_region(file: "CamerasFile", project: Project, camera: str, region: str) -> None:
    if region not in project.camera(camera).regions:
        raise ValueError(f"{camera} has no region {region!r}")
    file.remove_region(camera, region)


def _rename_crops(project: Project, camera: str, was: str, region: str) -> None:
    """Give a region's unnamed crops its new name, so that they are still offered for naming."""
    named = {file.name for file in project.source_pictures()}
    for file in list(project.crops.glob(f"{slug(camera)}/*/*/*Z_{slug(was)}.*")):
        time, _, shown = file.stem.partition("_")
        if shown == slug(was) and file.name not in named:
            file.rename(file.with_stem(f"{time}_{slug(region)}"))


def realign(project: Project, camera: str) -> None:
    """Move the regions of a camera that has moved to where their scene now is."""
    from streamda.cameras import views

    with _turn(project):
        views.realign(project.cameras_file, camera)


def describe(project: Project, name: str, camera: Camera) -> dict[str, Any]:
    """What the page and `project show` tell of a camera. Its boxes are shares of the frame."""
    live = LiveFiles(project.live, name).read()
    size = camera.size or live.size or (1, 1)
    boxes = {region: in_shares(box, size) for region, box in camera.regions.items()}
    return {
        "name": name,
        "source": _without_secrets(camera.source),
        "regions": [{"name": region, "box": box} for region, box in boxes.items()],
        **msgspec.to_builtins(live),
    }


def _without_secrets(source: str) -> str:
    """Only the host of an address, since some cameras take their password in the path."""
    if not set(source) & set(":@=?"):
        return source
    with suppress(ValueError):
        url = urlsplit(source)
        if url.hostname and "@" not in url.path + url.query + url.fragment:
            return f"{url.scheme}://{url.hostname}"
    return "…"


def _rounded(box: Box) -> Box:
    left, top, right, bottom = (round(side, 4) for side in box)
    return left, top, right, bottom


@contextmanager
def _editing(project: Project) -> Iterator["CamerasFile"]:
    from streamda.pictures.cameras_editing import editing

    with _turn(project), editing(project.cameras_file) as file:
        yield file


@contextmanager
def _turn(project: Project) -> Iterator[None]:
    """One edit at a time, across the page's threads and any commands."""
    descriptor = os.open(project.root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
