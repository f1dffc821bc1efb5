"""What the page of `streamda start` asks about its folder: cameras, regions, groups, training."""

from collections.abc import Callable
from contextlib import suppress
from threading import Thread
from typing import Any

import msgspec
from flask import Blueprint, Response, abort, request
from msgspec import Struct

from streamda.dann.training import torch_installed
from streamda.extras import PICTURES, install_command
from streamda.pictures.names import slug
from streamda.pictures.refs import PictureFolder
from streamda.pictures.regions import Box
from streamda.project import cameras
from streamda.project.folder import Project
from streamda.project.groups import Groups
from streamda.project.labels import Labels
from streamda.project.live import LiveFiles
from streamda.project.supervisor import missing_libraries
from streamda.project.training import train_first_model, training_job
from streamda.web.server import body

Json = dict[str, Any]


class CameraForm(Struct):
    camera: str
    source: str = ""
    user: str = ""
    password: str = ""
    replace: bool = False


class RegionForm(Struct):
    camera: str
    region: str
    box: Box | None = None  # None removes the region
    was: str | None = None


class Crops(Struct):
    refs: list[str] = []
    name: str | None = None  # None takes their names back
    camera: str | None = None


class ProjectViews:
    """`troubles` returns a sentence on each process that has lately died."""

    def __init__(self, project: Project, troubles: Callable[[], list[str]]) -> None:
        self._project, self._troubles, self._job = project, troubles, training_job(project)
        self._labels = Labels(project, project.connect())
        self._groups = Groups(project, self._labels)
        Thread(target=self._embed_crops, daemon=True).start()

    def _embed_crops(self) -> None:
        """Fill the cache of vectors before anyone opens the groups, which takes over a second."""
        with suppress(OSError, ValueError):  # The view itself will report the cause.
            self._groups.ask()

    def routes(self) -> Blueprint:
        routes = Blueprint("project", __name__)
        pictures = self.frame, self.moved, self.picture
        for view in (*pictures, self.overview, self.named, self.training):
            routes.get(f"/{view.__name__}")(view)
        edits = self.add_camera, self.remove_camera, self.set_region, self.realign
        naming = self.groups, self.split, self.name, self.rename
        for edit in (*edits, *naming, self.train, self.stop_training):
            routes.post(f"/{edit.__name__}")(edit)
        return routes

    def overview(self) -> Json:
        """Every camera, or the one that is named."""
        project, name = self._project, request.args.get("camera")
        shown = {name: project.camera(name)} if name else project.cameras()
        return {
            "cameras": [cameras.describe(project, *each) for each in shown.items()],
            "has_model": project.model.exists(),
            "missing": missing_libraries(),
            "troubles": self._troubles(),
        }

    def frame(self) -> Response:
        """A camera's last saved frame. The request also makes `watch` save the next one."""
        files = LiveFiles(self._project.live, request.args["camera"])
        response = _jpeg(files.frame.read_bytes() if files.frame.exists() else None)
        files.wanted.touch()
        return response

    def moved(self) -> Response:
        """A moved camera's frame from "before" or "after", with its regions drawn on it."""
        ref = f"{slug(request.args['camera'])}/moved-{request.args['when']}.jpg"
        return _jpeg(PictureFolder(self._project.crops).jpeg("", ref, large=True))

    def picture(self) -> Response:
        """A crop, or its copy among the source pictures if `name` gives its class."""
        project, ref, name = self._project, request.args["ref"], request.args.get("name")
        copy = f"{ref.partition('/')[0]}/{name}/{ref.rpartition('/')[2]}"
        folder, path = (project.labelled, copy) if name else (project.crops, ref)
        return _jpeg(PictureFolder(folder).jpeg("", path, large=False))

    def add_camera(self) -> Json:
        form = body(CameraForm)
        source = cameras.with_login(form.source.strip(), form.user, form.password)
        cameras.add_camera(self._project, form.camera, source, replace=form.replace)
        return {}

    def remove_camera(self) -> Json:
        cameras.remove_camera(self._project, body(CameraForm).camera)
        return {}

    def set_region(self) -> Json:
        form = body(RegionForm)
        if form.box:
            cameras.set_region(self._project, form.camera, form.region, form.box, form.was)
        else:
            cameras.remove_region(self._project, form.camera, form.region)
        return {}

    def realign(self) -> Json:
        cameras.realign(self._project, body(CameraForm).camera)
        return {}

    def groups(self) -> list[Json]:
        """The refs in the request are those that the user has skipped."""
        form = body(Crops)
        return [group._asdict() for group in self._groups.ask(form.camera, form.refs)]

    def split(self) -> list[Json]:
        return [group._asdict() for group in self._groups.split(body(Crops).refs)]

    def named(self) -> Json:
        """Each class with its number of pictures, and the refs of the class `name`."""
        name, classes = request.args.get("name"), self._labels.classes()
        given = self._labels.given() if name else {}
        return {
            "classes": [{"name": x, "pictures": count} for x, count in classes.items()],
            "refs": sorted(ref for ref, x in given.items() if x == name),
            "has_model": self._project.model.exists(),
        }

    def name(self) -> Json:
        form = body(Crops)
        if form.name is None:
            self._labels.withdraw(form.refs)
            return {}
        return {"name": self._labels.name(form.refs, form.name)}

    def rename(self) -> Json:
        self._labels.rename(*body(tuple[str, str]))
        return {}

    def training(self) -> Json:
        needs = None if torch_installed() else install_command(*PICTURES)
        facts = {"has_model": self._project.model.exists(), "network_needs": needs}
        return facts | dict(msgspec.to_builtins(self._job.state()))

    def train(self) -> Json:
        network = body(dict[str, bool]).get("network", False)
        self._job.start(train_first_model, self._project, network)
        return {}

    def stop_training(self) -> Json:
        self._job.stop()
        return {}


def _jpeg(content: bytes | None) -> Response:
    if not content:
        abort(404, "There is no such picture.")
    return Response(content, mimetype="image/jpeg")
