"""A bounded sample of a project's crops, gathered into groups of look-alikes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from glob import escape, glob
from pathlib import Path
from zlib import crc32

import numpy as np
from msgspec import Struct

from streamda.arrays import Matrix, Vector
from streamda.model.source import even_sample
from streamda.pictures.backbone.builtin import SIDE, builtin
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.cameras_file import Camera
from streamda.pictures.names import CROP, crop_name, crop_ref, slug
from streamda.pictures.raw import visible
from streamda.pictures.regions import WHOLE_FRAME
from streamda.pictures.stills import Unreadable, read_picture
from streamda.project.folder import Project
from streamda.project.grouping import halves, questions
from streamda.project.labels import Labels, crop_file

WAITING_CROPS, NAMED_CROPS = 1000, 500  # At most this many are compared at once.
HOURS = 48  # At most this many of a camera's hourly folders are listed.


class Group(Struct):
    refs: list[str]
    guess: str | None = None
    is_new: bool = False


class Groups:
    def __init__(self, project: Project, labels: Labels) -> None:
        self._project, self._labels = project, labels
        self._backbone = Backbone(*builtin())
        self._vector = lru_cache(4 * (WAITING_CROPS + NAMED_CROPS))(self._embed)

    def ask(self, camera: str | None = None, skipped: Sequence[str] = ()) -> list[Group]:
        """Return the groups and single crops that are most worth a name, of one camera or all."""
        project, sources = self._project, self._labels.source_files()
        given = dict(sorted(self._labels.given(sources).items()))
        cameras = {camera: project.camera(camera)} if camera else project.cameras()
        crops, passed = project.crops, {*given, *skipped}
        most = max(WAITING_CROPS // max(len(cameras), 1), 2)
        refs = []
        for name, each in cameras.items():
            refs += _waiting(crops / slug(name), each, passed, most)
        names, numbers = np.unique(list(given.values()), return_inverse=True)
        if named := list(given):
            refs += [named[number] for number in even_sample(numbers, NAMED_CROPS)]
        refs, vectors = self._vectors({ref: sources.get(ref) or crops / ref for ref in refs})
        number_of = dict(zip(given, numbers, strict=True))
        classes, known = np.array([number_of.get(ref, -1) for ref in refs], int), None
        _, origins = np.unique([ref.partition("/")[0] for ref in refs], return_inverse=True)
        if project.model.exists():  # A crop's name begins with its time.
            trained = datetime.fromtimestamp(project.model.stat().st_mtime, UTC)
            first_later = Path(crop_name("", "", trained)).name
            known = np.array([ref.rpartition("/")[2] < first_later for ref in refs])
        return [
            Group([refs[x] for x in members], None if guess is None else str(names[guess]), is_new)
            for members, guess, is_new in questions(vectors, origins, classes, known)
        ]

    def split(self, refs: Sequence[str]) -> list[Group]:
        crops = self._project.crops
        refs, vectors = self._vectors({ref: crop_file(crops, ref) for ref in refs})
        if len(refs) < 2:
            raise ValueError("it takes two pictures to split a group")
        return [Group([refs[number] for number in half]) for half in halves(vectors)]

    def _vectors(self, files: dict[str, Path]) -> tuple[list[str], Matrix]:
        """Return the refs whose pictures can be read, and their vectors."""
        found = {}
        for ref, file in files.items():
            with suppress(Unreadable, OSError):  # It was deleted, or is still being written.
                found[ref] = self._vector(file)
        return list(found), np.array(list(found.values()), np.float32)

    def _embed(self, file: Path) -> Vector:
        picture = visible(read_picture(file, 2 * SIDE))
        vector: Vector = self._backbone.embed([self._backbone.resize(picture)])[0]
        return vector


def _waiting(folder: Path, camera: Camera, passed: set[str], most: int) -> list[str]:
    """Return a sample of the refs of a camera's present regions, without those in `passed`."""
    # Path objects would take most of the time in a large fleet.
    hours = _sample(glob(f"{escape(str(folder))}/*-*-*/??/"), min(most, HOURS))  # noqa: PTH207
    names = (name for hour in hours for name in os.listdir(hour) if CROP.fullmatch(name))  # noqa: PTH208
    regions = set(map(slug, camera.regions or WHOLE_FRAME))
    names = (name for name in names if name.partition("_")[2].rpartition(".")[0] in regions)
    refs = (crop_ref(folder.name, name) for name in names)
    return _sample([ref for ref in refs if ref not in passed], most)


def _sample(names: list[str], most: int) -> list[str]:
    """Return up to `most` names. Half are the newest, and the rest change little between calls."""
    names = sorted(names, reverse=True)
    newest, older = names[: most // 2], names[most // 2 :]
    return newest + sorted(older, key=lambda name: crc32(name[-64:].encode()))[: most - most // 2]
