"""One good frame of a camera, and where the camera's regions lie in it."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from numpy.typing import NDArray
from PIL import Image

from streamda.inputs import REF_CHARACTERS
from streamda.pictures.cache import cache_folder, key_of
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Shown, Still
from streamda.pictures.regions import WHOLE_FRAME, Pixels, Size, fragment, place


@dataclass(frozen=True)
class Frame:
    """A frame of video is converted to RGB only when `picture` or `crop` asks for it."""

    shown: Shown | Still
    arrived: float  # on the monotonic clock, less the time by which the stream had fallen behind
    boxes: dict[str, Pixels]  # by region
    path: str | None = None  # within the camera's folder, if it has one

    @property
    def size(self) -> Size:
        return self.shown.size

    @property
    def planes(self) -> list[NDArray[Any]]:
        """The upright channels, without a copy. Each covers the whole frame at its own size.

        They are Y, U and V for video, R, G and B for a picture, and one channel for a raw frame.
        """
        return self.shown.planes

    @property
    def picture(self) -> Image.Image:
        return self.shown.picture

    def crop(self, region: str) -> Image.Image:
        return self.shown.crop(self.boxes[region])

    def ref(self, region: str) -> str | None:
        """Name the region within the camera's folder, or return None if no ref can.

        The checksum keeps a review from showing a later picture of the same name.
        """
        if not (self.path and isinstance(self.shown, Still)):
            return None
        box = self.boxes[region]
        part = "" if box == (0, 0, *self.size) else f"{fragment(box)}&"
        ref = f"{self.path}#{part}crc={self.shown.checksum}"
        return ref if len(ref) <= REF_CHARACTERS and ref.isprintable() else None


class Layout:
    """Makes a camera's regions follow the scene when its resolution changes.

    Unless the camera states its `size`, the regions belong to the first frame in which they fit.
    That frame's size is kept in the cache, so that it outlasts a restart until the regions change.
    """

    def __init__(self, camera: Camera) -> None:
        self._regions, self._drawn_on = camera.regions, camera.size
        key = key_of(camera.source_without_secrets, sorted(camera.regions.items()))
        self._file = cache_folder() / "frame-sizes" / key.hex()
        if camera.regions and not camera.size:
            with suppress(OSError, msgspec.DecodeError):
                self._drawn_on = msgspec.json.decode(self._file.read_bytes(), type=Size)

    def boxes(self, size: Size) -> dict[str, Pixels]:
        """Return each region's pixels in a frame of this size, or raise `Unreadable`."""
        if not self._regions:
            return place(WHOLE_FRAME, size)
        boxes = place(self._regions, size, self._drawn_on)
        if not self._drawn_on:
            self._drawn_on = size
            with suppress(OSError):
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file.write_bytes(msgspec.json.encode(size))
        return boxes
