"""From a ref, which any camera may have written, to a picture under one folder."""

import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from PIL import Image

from streamda.pictures.endings import is_picture, is_video
from streamda.pictures.regions import check_box, crop
from streamda.pictures.stills import Unreadable, read_picture
from streamda.pictures.watch.names import under_camera

SMALL_SIDE, LARGE_SIDE = 480, 2048
TIME_TOLERANCE = 0.002  # seconds; a ref's time is rounded to a millisecond
SEEK_EARLY = (0, 10)  # seconds; a file without an index may land past the key frame

# A path, and perhaps the time in a video and a region, as `embed` and `watch` write them.
_REF = re.compile(
    r"(?P<path>.*?)(#t=(?P<seconds>\d{1,9}(\.\d+)?))?"
    r"([#&]xywh=(?P<percent>percent:)?(?P<box>[\d.,]+))?",
    re.DOTALL,
)


class Pictures:
    """What is sent is always decoded and encoded anew, so nothing but pixels can leave."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def jpeg(self, stream: str, ref: str, *, large: bool) -> bytes | None:
        side = LARGE_SIDE if large else SMALL_SIDE
        # A loop of links is a RuntimeError before Python 3.13. A video needs PyAV.
        with suppress(OSError, ValueError, RuntimeError, ModuleNotFoundError):
            picture = self._read(stream, ref, side)
            picture.thumbnail((side, side))
            content = BytesIO()
            picture.save(content, "JPEG", quality=92)
            return content.getvalue()
        return None

    def _read(self, stream: str, ref: str, side: int) -> Image.Image:
        parts = _REF.fullmatch(ref)
        assert parts is not None  # any text may be a path
        file = self._find(stream, parts["path"])
        if is_video(file) and parts["seconds"]:
            frame = _video_frame(file, float(parts["seconds"]))
        elif is_picture(file):
            frame = read_picture(file, None if parts["box"] else side)
        else:
            raise Unreadable("it is not a picture")
        return _region(frame, parts["box"], bool(parts["percent"])) if parts["box"] else frame

    def _find(self, stream: str, path: str) -> Path:
        """The stream's own subfolder comes first, since cameras often name their files alike."""
        for candidate in (Path(stream, path), path, under_camera(path, stream)):
            with suppress(OSError):  # a stream's name may be too long for a folder's
                file = (self._folder / candidate).resolve()
                if file.is_relative_to(self._folder) and file.is_file():
                    return file
        raise FileNotFoundError(path)


def _region(frame: Image.Image, xywh: str, in_percent: bool) -> Image.Image:
    left, top, width, height = map(float, xywh.split(","))
    box = [left, top, left + width, top + height]
    left, top, right, bottom = [min(side / 100, 1) for side in box] if in_percent else box
    check_box((left, top, right, bottom))
    return crop(frame, {xywh: (left, top, right, bottom)})[0]


def _video_frame(file: Path, seconds: float) -> Image.Image:
    """The frame at that time or none, since a neighbour could be given the wrong label."""
    from av import FFmpegError, time_base

    from streamda.pictures import video

    with suppress(FFmpegError, StopIteration), video.open_file(file) as container:
        stream = video.video_stream(container)
        wanted = (next(container.decode(stream)).time or 0) + seconds
        for early in SEEK_EARLY:
            container.seek(round((wanted - early) * time_base))
            for frame in container.decode(stream):
                if frame.time is None or frame.time > wanted + TIME_TOLERANCE:
                    break
                if frame.time > wanted - TIME_TOLERANCE:
                    return video.upright(frame)
    raise Unreadable("it has no frame at that time")
