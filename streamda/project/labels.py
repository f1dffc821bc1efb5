"""The classes that a user has given to crops.

Until there is a model, a named crop is copied into `labelled/CAMERA/CLASS/`, and so becomes a
source picture. From then on its label goes to the camera's record, where a review's labels are.
"""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from streamda.client.client import Client
from streamda.files.labels import read_labels
from streamda.files.outputs import replacing
from streamda.files.table import Table, fold
from streamda.jobs import Job
from streamda.pictures.names import CROP, crop_ref, is_crop, slug, under_camera
from streamda.pictures.stills import read_picture
from streamda.project.folder import Project

NAME_BYTES = 200  # of a class, whose name is a folder's


class Labels:
    """Names crops, and takes names back. No name may change while the job `training` runs."""

    def __init__(self, project: Project) -> None:
        self._project, self._client = project, Client(project.endpoint)
        self.training = Job(project.models / "first-job.json")
        self._served: list[Any] = []  # the last model used, so that its backbone is loaded once

    def source_files(self) -> dict[str, Path]:
        """Return the crops that are among the source pictures, by ref."""
        files = (file for file in self._project.source_pictures() if CROP.fullmatch(file.name))
        return {crop_ref(file.parts[-3], file.name): file for file in files}

    def given(self, sources: dict[str, Path] | None = None) -> dict[str, str]:
        """Return each named crop's present class. `sources` is a result of `source_files`."""
        given = {ref: file.parts[-2] for ref, file in (sources or self.source_files()).items()}
        if not self._project.model.exists():
            return given
        now = {str(old): str(x.name) for x in self._client.classes() for old in x.earlier_names}
        given = {ref: now.get(name, name) for ref, name in given.items()}
        for camera, status in self._client.status()["streams"].items():
            if status["labels"]:  # A camera without any needs no request.
                rows = (row for row in self._client.labels(camera) if is_crop(row.ref))
                given |= {under_camera(row.ref, camera): str(row.label) for row in rows}
        return given

    def classes(self) -> dict[str, int]:
        """Return each class with its number of named pictures."""
        first = Counter(file.parts[-2] for file in self._project.source_pictures())
        if not self._project.model.exists():
            return dict(sorted(first.items()))
        return {
            str(x.name): x.labels + sum(first[str(name)] for name in {x.name, *x.earlier_names})
            for x in self._client.classes()
        }

    def name(self, refs: Sequence[str], name: str, instead_of: str | None = None) -> str:
        """Give crops a class, which may be new or replace another. Returns the class's spelling."""
        name = normalize("NFC", name).strip()
        classes = [each for each in self.classes() if each != instead_of]
        if name not in classes:
            name = next((each for each in classes if fold(each) == fold(name)), name)
        if self._has_model():
            self._teach(refs, name)
            return name
        _check_folder_name(name)
        crops, earlier = self._project.crops, self.source_files()
        files = [earlier.get(ref) or crop_file(crops, ref) for ref in refs]
        for ref, file in zip(refs, files, strict=True):
            folder = self._project.labelled / ref.partition("/")[0] / name
            folder.mkdir(parents=True, exist_ok=True)
            if ref in earlier:
                os.renames(file, folder / file.name)  # which removes a folder that it leaves empty
            else:
                with replacing(folder / Path(ref).name) as draft:
                    shutil.copyfile(file, draft)
        return name

    def withdraw(self, refs: Sequence[str]) -> None:
        """Take the crops' names back."""
        if self._has_model():
            if self.source_files().keys() & set(refs):
                raise ValueError(
                    "the first model was trained on these pictures; to change their names, delete "
                    f"{self._project.model.name}, correct them, and train again"
                )
            for camera, own in self._by_camera(refs).items():
                self._client.label(camera, dict.fromkeys(own))
            return
        for file in filter(None, map(self.source_files().get, refs)):
            file.unlink(missing_ok=True)
            with suppress(OSError):  # The folder still holds other pictures.
                os.removedirs(file.parent)

    def rename(self, old: str, new: str) -> None:
        """Before the first model, rename a class. If `new` is another class, the two merge."""
        if self._has_model():
            raise ValueError("there is a model now, so use its classes: `streamda classes`")
        self.name([ref for ref, name in self.given().items() if name == old], new, instead_of=old)

    def _has_model(self) -> bool:
        """Whether there is a model. Raises during its training, which would miss a change."""
        if self.training.state().status == "running":
            raise ValueError("names cannot change during the first training; wait, or stop it")
        return self._project.model.exists()

    def _teach(self, refs: Sequence[str], name: str) -> None:
        from streamda.cameras.following import served_for  # which takes a second to import

        crops, client, by_camera = self._project.crops, self._client, self._by_camera(refs)
        pictures = {ref: read_picture(crop_file(crops, ref)) for ref in refs}
        classes = client.change_classes("add", [name])  # which changes nothing if it is there
        label = next((x.name for x in classes if str(x.name) == name), name)
        for camera, own in by_camera.items():
            self._served = [served_for(client, camera, self._served, None)]
            backbone = self._served[0].backbone
            rows = backbone.embed([backbone.resize(pictures[ref]) for ref in own])
            client.extractor = str(backbone.extractor)
            if client.teach(camera, rows, [label] * len(own), own).unknown_classes:
                raise ValueError(f"the daemon does not take the class {name!r}")

    def _by_camera(self, refs: Sequence[str]) -> dict[str, list[str]]:
        cameras, found = {slug(name): name for name in self._project.cameras()}, defaultdict(list)
        for ref in refs:
            if not is_crop(ref) or ref.partition("/")[0] not in cameras:
                raise ValueError(f"{ref!r} is no crop of this folder's cameras")
            found[cameras[ref.partition("/")[0]]].append(ref)
        return found


def crop_file(crops: Path, ref: str) -> Path:
    file = (crops / ref).resolve()
    if not (is_crop(ref) and file.is_relative_to(crops.resolve()) and file.is_file()):
        raise ValueError(f"there is no crop {ref!r}; a full store may have deleted it")
    return file


def _check_folder_name(name: str) -> None:
    """Raise unless `fit` would read this name back from a folder that has it."""
    is_plain = name.isprintable() and "/" not in name and 0 < len(name.encode()) <= NAME_BYTES
    if not (is_plain and name[0] != "." and name in read_labels(np.array([name, "x"]), Table({}))):
        raise ValueError(
            f"{name!r} cannot name a folder, and each class is a folder until the first training; "
            "choose another name now, and rename the class afterwards"
        )
