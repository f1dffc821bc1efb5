"""Draws each camera's regions on one of its frames, so that a person can check them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from streamda.cameras.feeds import first_frame
from streamda.cameras.placing import place_regions
from streamda.files.outputs import private
from streamda.pictures.cameras_file import Camera
from streamda.pictures.names import slug
from streamda.pictures.regions import draw
from streamda.pictures.stills import Unreadable


def draw_regions(cameras: dict[str, Camera], folder: Path) -> list[tuple[str, bool]]:
    """Write a picture for each camera. Return a line about each, and whether all is well."""
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(cameras)) as pool:
        return list(pool.map(partial(_draw, folder), cameras, cameras.values()))


def _draw(folder: Path, name: str, camera: Camera) -> tuple[str, bool]:
    try:
        picture = first_frame(camera).picture
    except Unreadable as error:
        return f"{name}: no frame, since {error}", False
    path = private(folder / f"{slug(name)}.regions.jpg")
    try:
        boxes = place_regions(name, camera, picture.size)
    except Unreadable as error:
        draw(picture, camera.regions).save(path, quality=90)
        return f"{name}: {path}, but {error}", False
    draw(picture, boxes if camera.regions else {}).save(path, quality=90)
    return f"{name}: {path}, {picture.width} x {picture.height}", True
