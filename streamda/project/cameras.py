"""Adding cameras to a project, editing their regions, and telling what each one sees."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import msgspec

from streamda.pictures.cameras_file import Camera, resolved
from streamda.pictures.raw import visible
from streamda.pictures.regions import Box, in_shares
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

    With `replace`, a camera of that name gets the new source, and keeps its regions.
    """
    if missing := missing_libraries():
        raise ValueError(missing)
    from streamda.cameras.feeds import first_frame

    if (is_known := check_stream_name(name) in project.cameras()) and not replace:
        raise ValueError(f"there is a camera called {name!r} already")
    if source == simulated.SOURCE:
        simulated.save_frame(project)
    try:
        frame = first_frame(resolved(Camera(source), project.root))
    except Unreadable as error:
        raise ValueError(f"the camera gave no picture: {error}") from None
    with _editing(project) as file:
        if not (project.cameras_file.exists() and "crops" in read_toml(project.cameras_file)):
            file.set(("crops", "folder"), CROPS)
        file.set_camera(name, source=source, **({} if is_known else {"size": list(frame.size)}))
        if source == simulated.SOURCE and not is_known:  # The third bay is the user's to draw.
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
    project: Project, camera: str, region: str, box: Box | None, was: str | None = None
) -> None:
    """Add or move a region, or remove it if there is no box. `was` is its name until now."""
    with _editing(project) as file:
        regions = project.camera(camera).regions
        if was not in (None, region):
            if region in regions:
                raise ValueError(f"{camera} has a region called {region!r} already")
            table = read_toml(project.cameras_file)["cameras"][camera]
            for key, value in table.get("states", {}).get(was, {}).items():
                file.set(("cameras", camera, "states", region, key), value)
            file.remove_region(camera, str(was))
        if box:
            file.set_region(camera, region, _rounded(box))
        elif region in regions:
            file.remove_region(camera, region)
        else:
            raise ValueError(f"{camera} has no region {region!r}")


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
    try:
        url = urlsplit(source)
    except ValueError:
        return "…"
    is_plain = url.hostname and "@" not in url.path + url.query + url.fragment
    return f"{url.scheme}://{url.hostname}" if is_plain else "…"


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
