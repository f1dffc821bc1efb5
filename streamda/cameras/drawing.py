"""Each camera's regions on one of its frames, for a person to check."""

from pathlib import Path

from streamda.cameras.feeds import first_frame
from streamda.cameras.views import place_regions
from streamda.files.outputs import private
from streamda.pictures.cameras_file import Camera
from streamda.pictures.names import slug
from streamda.pictures.regions import draw
from streamda.pictures.stills import Unreadable


def draw_regions(folder: Path, name: str, camera: Camera) -> tuple[str, bool]:
    """Write a camera's picture into the folder. Return a line about it, and whether all is well."""
    try:
        picture = first_frame(camera).picture
    except Unreadable as error:
        return f"{name}: no frame, since {error}", False
    path = private(folder / f"{slug(name)}.regions.jpg")
    try:
        boxes = place_regions(camera, picture.size)
    except Unreadable as error:
        draw(picture, camera.regions).save(path, quality=90)
        return f"{name}: {path}, but {error}", False
    draw(picture, boxes if camera.regions else {}).save(path, quality=90)
    return f"{name}: {path}, {picture.width} x {picture.height}", True
