"""Finds the picture that a ref names under one folder. Any camera may have written the ref."""

import re
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from io import BytesIO
from math import inf
from pathlib import Path

from PIL import Image

from streamda.client.records import KeptPicture
from streamda.extras import install_command
from streamda.pictures.backbone.extractor import Extractor
from streamda.pictures.endings import is_picture, is_video
from streamda.pictures.names import is_crop, under_camera
from streamda.pictures.raw import is_raw, visible
from streamda.pictures.regions import check_box, crop
from streamda.pictures.stills import Unreadable, checksum, read_picture

SMALL_SIDE, LARGE_SIDE = 480, 2048  # of a picture for the review page

# A path, and perhaps a time in a video, a region and a checksum, as `embed` and `watch` write them.
_REF = re.compile(
    r"(?P<path>.*?)(#t=(?P<seconds>\d{1,9}(\.\d+)?))?"
    r"([#&]xywh=(?P<percent>percent:)?(?P<box>[\d.,]+))?([#&]crc=(?P<crc>[0-9a-f]{8}))?",
    re.DOTALL,
)


class PictureFolder:
    """Reads the pictures that refs name. No ref leads out of the folder, not even by a link."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.damaged: dict[Path, str] = {}  # the files that could not be read, and why

    def read(
        self, stream: str, ref: str, side: int | None = None, before: float = inf
    ) -> Image.Image | None:
        """Return the picture, or None if there is none or its file has changed since `before`.

        With `side`, a large picture may be decoded at a smaller size, of at least that.
        """
        parts = _parts(ref)
        # A loop of links is a RuntimeError before Python 3.13. A video needs PyAV.
        with suppress(OSError, ValueError, RuntimeError, ModuleNotFoundError):
            if (file := self._find(stream, parts["path"])).stat().st_mtime > before:
                return None
            try:
                if is_video(file) and parts["seconds"]:
                    from streamda.pictures.video import Video

                    frame = Video(file).picture_at(float(parts["seconds"]))
                elif is_picture(file):
                    content = file.read_bytes() if parts["crc"] else None
                    if content is not None and checksum(content) != parts["crc"]:
                        raise Unreadable("a later picture has replaced it; let `watch` keep crops")
                    frame = read_picture(content or file, None if parts["box"] else side)
                else:
                    return None
            except Unreadable as error:
                self.damaged[file] = str(error)
                return None
            return _region(frame, parts["box"], bool(parts["percent"])) if parts["box"] else frame
        return None

    def read_kept(self, stream: str, row: KeptPicture) -> Image.Image | None:
        """Return a kept row's picture, unless a camera that reuses refs has replaced it since."""
        may_differ = row.ref_reused and not is_crop(row.ref)
        return self.read(stream, row.ref, before=row.time or 0 if may_differ else inf)

    def jpeg(
        self, stream: str, ref: str, *, large: bool, extractor: Callable[[], str | None] = str
    ) -> bytes | None:
        """Return the picture for the page. It is encoded anew, so nothing but pixels can leave.

        A raw frame is shown in the range of the stream's `extractor`, which is asked only then.
        """
        side, content = LARGE_SIDE if large else SMALL_SIDE, BytesIO()
        if picture := self.read(stream, ref, side):
            recorded = Extractor.parse(extractor() or "") if is_raw(picture) else None
            picture = visible(picture, recorded.preprocessing.range if recorded else None)
            picture.thumbnail((side, side))
            picture.save(content, "JPEG", quality=92)
        return content.getvalue() or None

    def why_missing(self, stream: str, ref: str) -> str:
        """Say why `jpeg` has just given nothing."""
        path = _parts(ref)["path"]
        try:
            file = self._find(stream, path)
        except (OSError, ValueError, RuntimeError):
            places = f"neither {Path(stream, path)} nor {path}"
            return f"pictures are missing: {self._folder} holds {places}. Check `--pictures`"
        if is_video(file) and not find_spec("av"):
            return f"frames of a video need PyAV: `{install_command('av')}`"
        return f"{path} cannot be shown: {self.damaged.get(file, 'the ref names no picture in it')}"

    def _find(self, stream: str, path: str) -> Path:
        """Look in the stream's own subfolder first, since cameras often name their files alike."""
        for candidate in (Path(stream, path), path, under_camera(path, stream)):
            with suppress(OSError):  # a stream's name may be too long for a folder's
                file = (self._folder / candidate).resolve()
                if file.is_relative_to(self._folder) and file.is_file():
                    return file
        raise FileNotFoundError(path)


def _parts(ref: str) -> re.Match[str]:
    parts = _REF.fullmatch(ref)
    assert parts is not None  # any text may be a path
    return parts


def _region(frame: Image.Image, xywh: str, in_percent: bool) -> Image.Image:
    left, top, width, height = map(float, xywh.split(","))
    box = [left, top, left + width, top + height]
    left, top, right, bottom = [min(side / 100, 1) for side in box] if in_percent else box
    check_box((left, top, right, bottom))
    return crop(frame, {xywh: (left, top, right, bottom)})[0]
