"""Reading the frames of a video file."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from PIL import Image

from streamda.pictures.decoding import LIMITS, Decoder, Shown
from streamda.pictures.regions import same_shape
from streamda.pictures.stills import Unreadable

PYAV = int(av.__version__.partition(".")[0])
USUAL_RATE = 25  # frames a second, for a file that keeps no times
TIME_TOLERANCE = 0.002  # seconds, since a ref's time is rounded to a millisecond
SEEK_EARLY = (0, 10)  # seconds, since a seek in a file without an index may land too late


def open_container(source: Any, options: dict[str, str], **more: Any) -> InputContainer:
    if PYAV < 19:  # or a title that is not UTF-8 would stop it
        more["metadata_errors"] = "ignore"
    container: InputContainer = av.open(source, options=options, **more)
    return container


def open_file(path: Path) -> InputContainer:
    """Open a video file. If it is really a playlist, FFmpeg may not call other machines."""
    try:
        return open_container(f"file:{path}", {**LIMITS, "protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise Unreadable(f"it is damaged, or not a video: {error.strerror}") from None


def video_stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise Unreadable("it holds no video that can be decoded")
    return stream


class Video:
    """Yields a file's whole frames, each with its seconds since the first of them.

    If the resolution changes, later frames are scaled to the first one's, so that regions follow.
    """

    def __init__(self, path: Path, rate: float | None = None) -> None:
        self._path, self._rate = path, rate
        self.damaged = 0

    def expected_frames(self) -> int:
        with suppress(Unreadable), open_file(self._path) as container:
            own_rate = float(video_stream(container).guessed_rate or USUAL_RATE)
            seconds = (container.duration or 0) / av.time_base
            return max(round(seconds * min(self._rate or own_rate, own_rate)), 1)
        return 1

    def __iter__(self) -> Iterator[tuple[float, Shown]]:
        with open_file(self._path) as container:
            stream = video_stream(container)
            interval = 1 / float(stream.guessed_rate or USUAL_RATE)
            start, seconds, last_turn = None, -interval, -1
            for shown in self._decoded(container, stream):
                frame = shown.frame
                if start is None:
                    start, size = frame.time or 0.0, shown.size
                if not same_shape(shown.size, size):
                    raise Unreadable(f"its frames change their shape after {seconds:.1f} s")
                shown.size = size
                stated = -1.0 if frame.time is None else frame.time - start
                seconds = stated if stated > seconds else seconds + interval
                turn = int((seconds + 1e-3) * self._rate) if self._rate else last_turn + 1
                if turn > last_turn:
                    last_turn = turn
                    yield seconds, shown
            if start is None:
                raise Unreadable("it has no frame that can be decoded")

    def picture_at(self, seconds: float) -> Image.Image:
        """Return the frame of exactly that time, since a neighbour could get the wrong label."""
        _, first = next(iter(self))
        wanted = (first.frame.time or 0) + seconds
        with suppress(av.FFmpegError), open_file(self._path) as container:
            for early in SEEK_EARLY:
                container.seek(round((wanted - early) * av.time_base))
                for frame in container.decode(video_stream(container)):
                    if frame.time is None or frame.time > wanted + TIME_TOLERANCE:
                        break
                    if frame.time > wanted - TIME_TOLERANCE:
                        shown = Shown(frame)
                        shown.size = first.size
                        return shown.picture
        raise Unreadable("it has no frame at that time")

    def _decoded(self, container: InputContainer, stream: av.VideoStream) -> Iterator[Shown]:
        decoder = Decoder(stream)
        try:
            for packet in container.demux(stream):
                yield from decoder.decode(packet)
        except av.FFmpegError:  # a recording that was cut off is good up to there
            self.damaged += 1
        self.damaged += decoder.dropped
