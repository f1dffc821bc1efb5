"""What a camera saw when its regions were drawn, and how to move them after the camera has moved.

A view holds a few reference pictures from different light, in a file that outlasts a restart.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from streamda.cameras.registration import Motion
from streamda.files.outputs import replacing
from streamda.pictures.cache import cache_folder
from streamda.pictures.cameras_editing import editing
from streamda.pictures.cameras_file import Config, read_cameras, read_outputs
from streamda.pictures.names import slug
from streamda.pictures.regions import Box, Size, in_pixels
from streamda.wire.cameras import Move

VIEW, BEFORE, AFTER = "view", "moved-before.jpg", "moved-after.jpg"


class Reference(Struct):
    grey: bytes  # of the view's working size
    picture: bytes  # a JPEG with the regions drawn
    motion: Motion  # of the scene, since the regions were drawn
    matched: float  # when a frame last matched it, as a Unix time


class View(Struct):
    source: bytes  # a digest of the camera's address
    regions: dict[str, Box]  # as in the cameras' file
    shares: dict[str, Box] = {}  # the same, in shares of the frame
    size: Size = (1, 1)  # of the latest frame
    working_size: Size | None = None
    references: list[Reference] = []  # the oldest first
    motion: Motion = Motion()  # of the scene now
    rest: Motion = Motion()  # the last motion that was too small to report
    move: Move | None = None

    def slide(self, box: Box, since: Motion = Motion()) -> complex:
        """Return how far the scene under a box's middle has slid, right and down, in shares."""
        left, top, right, bottom = box
        aspect = self.size[1] / self.size[0]
        middle = complex(left + right - 1, (top + bottom - 1) * aspect) / 2
        slide = (self.motion.turn - since.turn) * middle + self.motion.shift - since.shift
        return complex(slide.real, slide.imag / aspect)

    def save(self, folder: Path) -> None:
        with replacing(folder / VIEW) as draft:
            draft.write_bytes(msgspec.msgpack.encode(self, enc_hook=lambda z: (z.real, z.imag)))


def load_view(folder: Path) -> View | None:
    with suppress(OSError, msgspec.DecodeError):
        content = (folder / VIEW).read_bytes()
        return msgspec.msgpack.decode(content, type=View, dec_hook=lambda _, z: complex(*z))
    return None


def view_folder(config: Config, camera: str) -> Path:
    return Path(config.crops.folder if config.crops else cache_folder() / "views", slug(camera))


def delete_view(folder: Path) -> None:
    for name in (VIEW, BEFORE, AFTER):
        (folder / name).unlink(missing_ok=True)


def realign(path: Path, name: str) -> Move:
    """Move a camera's regions in the cameras' file as far as the scene under them has slid.

    A running `watch` takes the new regions from the view's file.
    """
    if not (camera := read_cameras(path).get(name)):
        raise ValueError(f"{path} has no camera {name!r}")
    folder = view_folder(read_outputs(path), name)
    if not ((view := load_view(folder)) and view.move):
        raise ValueError(f"`watch` has not reported {name!r} as moved in {folder}")
    moved: dict[str, Box] = {}
    for region, box in camera.regions.items():
        if box == view.regions.get(region):  # Otherwise someone has moved it already.
            shares = _followed(view, region)
            moved[region] = in_pixels(shares, camera.size or view.size) if max(box) > 1 else shares
    with editing(path) as file:
        file.set_camera(name, regions={region: list(box) for region, box in moved.items()})
    delete_view(folder)
    View(view.source, camera.regions | moved).save(folder)
    return view.move


def _followed(view: View, region: str) -> Box:
    """Return where the region's scene is now, in shares, and cut off at the frame's edges."""
    corners, slide = np.reshape(view.shares[region], (2, 2)), view.slide(view.shares[region])
    middle = corners.mean(0) + np.array([slide.real, slide.imag])
    if middle.min() <= 0 or middle.max() >= 1:
        raise ValueError(f"the region {region!r} has left the frame; remove it, or turn the camera")
    corners = middle + abs(view.motion.turn) * (corners - corners.mean(0))
    left, top, right, bottom = corners.clip(0, 1).round(4).ravel().tolist()
    return left, top, right, bottom
