"""Places a camera's regions in its frames, and remembers the resolution that they are for."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from streamda.pictures.cache import cache_folder, key_of
from streamda.pictures.cameras_file import Camera
from streamda.pictures.regions import WHOLE_FRAME, Box, Pixels, Size, place
from streamda.pictures.stills import Unreadable


def place_regions(name: str, camera: Camera, size: Size) -> dict[str, Pixels]:
    """Return each region's pixels in a frame of this size, or raise `Unreadable`.

    A camera without a `size` gets that of the first frame in which its regions fit.
    """
    if not camera.regions:
        return place(WHOLE_FRAME, size)
    camera.size = camera.size or _first_size(name, camera, size)
    return place(camera.regions, size, camera.size)


def _first_size(name: str, camera: Camera, size: Size) -> Size:
    """Return the size at which these regions were first used, and keep it in the cache.

    The size is kept under the camera's address and under its name, so it outlasts a change of
    either. If only some regions in pixels were edited after the resolution changed, they may be
    meant for either resolution, and this raises `Unreadable`.
    """
    regions = sorted(camera.regions.items())
    pixels = {box for _, box in regions if max(box) > 1}
    keys = [key_of(camera.identity, regions), *([key_of(name, regions)] if pixels else [])]
    known = next(filter(None, map(_load_size, keys)), None)
    old = _load_size(key_of(name))  # what this camera had last, whatever its regions were
    if known:
        size = known.size
    elif old and pixels and pixels <= old.pixels:
        size = old.size  # Regions were only renamed or removed.
    elif old and old.size != size and pixels & old.pixels:
        raise Unreadable(
            f"its frame is {size[0]} x {size[1]}, and the regions that were not edited were drawn "
            f"on {old.size[0]} x {old.size[1]}; give all regions for one resolution, and set it, "
            f"as in size = {list(old.size)}"
        )
    place(camera.regions, size)
    for file in map(_size_file, [*keys, key_of(name)]):
        with suppress(OSError):
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.write_bytes(msgspec.json.encode(_DrawnOn(size, pixels)))
    return size


class _DrawnOn(Struct):
    """A frame's size, and the regions in pixels that were measured on it."""

    size: Size
    pixels: set[Box]


def _size_file(key: bytes) -> Path:
    return cache_folder() / "frame-sizes" / key.hex()


def _load_size(key: bytes) -> _DrawnOn | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_size_file(key).read_bytes(), type=_DrawnOn)
    return None
