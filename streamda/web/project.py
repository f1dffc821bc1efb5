"""The page's requests about the folder of `streamda start`: cameras, groups and training."""

import atexit
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from threading import Thread

from flask import Blueprint, abort

from streamda.extras import PICTURES, install_command, torch_installed
from streamda.pictures.refs import PictureFolder
from streamda.project.cameras import Cameras, missing_libraries
from streamda.project.children import Part
from streamda.project.folder import Project
from streamda.project.groups import Groups
from streamda.project.labels import Labels
from streamda.project.live import LiveFiles
from streamda.project.training import train_first_model
from streamda.web.server import Json, part


class ProjectViews:
    """Answers the page's requests about a project, and reports why any of its `parts` died."""

    def __init__(self, project: Project, parts: Sequence[Part] = ()) -> None:
        self._project, self._parts, self._cameras = project, parts, Cameras(project)
        self._labels = Labels(project)
        self._groups = Groups(project, self._labels)
        atexit.register(self._labels.training.stop)
        Thread(target=self._embed_crops, daemon=True).start()

    def _embed_crops(self) -> None:
        """Fill the cache of vectors before anyone opens the groups, which takes over a second."""
        with suppress(OSError, ValueError):  # The view itself will report the cause.
            self._groups.ask()

    def routes(self) -> Blueprint:
        cameras, groups, labels = self._cameras, self._groups, self._labels
        reads = self.overview, self.frame, self.picture, self.named, self.training
        regions = cameras.set_region, cameras.remove_region, cameras.realign
        edits = cameras.add, cameras.remove, *regions
        naming = groups.ask, groups.split, labels.name, labels.withdraw, labels.rename
        return part("project", reads, [*edits, *naming, self.train, labels.training.stop])

    def overview(self, camera: str | None = None) -> Json:
        """Describe every camera, or only the one that is named."""
        troubles = {each.name: trouble for each in self._parts if (trouble := each.trouble)}
        return {
            "cameras": self._cameras.describe(camera, is_watched="cameras" not in troubles),
            "has_model": self._project.model.exists(),
            "missing": missing_libraries(),
            "troubles": troubles,
        }

    def frame(self, camera: str) -> bytes:
        """Return a camera's last saved frame. This also makes `watch` save the next one."""
        files = LiveFiles(self._project.live, camera)
        files.wanted.touch()
        return files.frame.read_bytes() if files.frame.exists() else abort(404)

    def picture(self, ref: str, name: str | None = None, large: bool = False) -> bytes:
        """Return a picture of the crop store, or its named copy if `name` gives its class."""
        copy = f"{ref.partition('/')[0]}/{name}/{ref.rpartition('/')[2]}"
        folder, path = (self._project.labelled, copy) if name else (self._project.crops, ref)
        return PictureFolder(folder).jpeg("", path, large=large) or abort(404)

    def named(self, name: str | None = None) -> Json:
        """Return each class with its number of pictures, and the refs of the class `name`."""
        given = self._labels.given() if name else {}
        return {
            "classes": list(self._labels.classes().items()),
            "refs": sorted(ref for ref in given if given[ref] == name),
            "has_model": self._project.model.exists(),
        }

    def training(self) -> Json:
        return {
            "job": self._labels.training.state(),
            "has_model": self._project.model.exists(),
            "network_needs": None if torch_installed() else install_command(*PICTURES),
        }

    def train(self, network: bool) -> None:
        self._labels.training.start("train", partial(train_first_model, self._project, network))
