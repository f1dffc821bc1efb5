"""Reading the frames of a video file."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from PIL import Image

from streamda.pictures.stills import MAX_PIXELS, Unreadable

# FFmpeg then refuses a larger frame before it makes room for it, also in the middle of a stream.
LIMITS = {"max_pixels": str(MAX_PIXELS)}
USUAL_RATE = 25  # frames a second, for a file that keeps no times


def open_container(address: str, options: dict[str, str], **more: Any) -> InputContainer:
    if int(av.__version__.partition(".")[0]) < 19:  # or a title that is not UTF-8 would stop it
        more["metadata_errors"] = "ignore"
    container: InputContainer = av.open(address, options=options, **more)
    return container


def open_file(path: Path) -> InputContainer:
    """A playlist under a video's name must not make FFmpeg call other machines."""
    try:
        options = {**LIMITS, "protocol_whitelist": "file"}
        return open_container(f"file:{path}", options)
    except av.FFmpegError as error:
        raise Unreadable(f"it is damaged, or not a video: {error.strerror}") from None


def video_stream(container: InputContainer) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        raise Unreadable("it holds no video that can be decoded")
    stream.codec_context.options = dict(LIMITS)
    return stream


def upright(frame: av.VideoFrame) -> Image.Image:
    """Phones store their frames as the sensor lay, with the angle beside them."""
    if frame.format.name.startswith("grayf"):
        picture = Image.fromarray(frame.to_ndarray(format="grayf32le"))
    elif frame.format.name.startswith("gray") and frame.format.bits_per_pixel > 8:
        picture = Image.fromarray(frame.to_ndarray(format="gray16le")).convert("I")
    else:
        picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


class Video:
    """A file's frames, each with its seconds from the start. Damaged stretches are counted."""

    def __init__(self, path: Path, rate: float | None = None) -> None:
        self._path, self._rate = path, rate
        self.damaged = 0

    def expected_frames(self) -> int:
        with suppress(Unreadable), open_file(self._path) as container:
            own_rate = float(video_stream(container).guessed_rate or USUAL_RATE)
            seconds = (container.duration or 0) / av.time_base
            return max(round(seconds * min(self._rate or own_rate, own_rate)), 1)
        return 1

    def __iter__(self) -> Iterator[tuple[float, av.VideoFrame]]:
        with open_file(self._path) as container:
            stream = video_stream(container)
            interval = 1 / float(stream.guessed_rate or USUAL_RATE)
            start, seconds, last_turn = None, -interval, -1
            for frame in self._decoded(container, stream):
                if start is None:
                    start = frame.time or 0.0
                stated = -1.0 if frame.time is None else frame.time - start
                seconds = stated if stated > seconds else seconds + interval
                turn = int((seconds + 1e-3) * self._rate) if self._rate else last_turn + 1
                if turn > last_turn:
                    last_turn = turn
                    yield seconds, frame
            if start is None:
                raise Unreadable("it has no frame that can be decoded")

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        try:
            for packet in container.demux(stream):
                try:
                    yield from stream.decode(packet)
                except av.FFmpegError:
                    self.damaged += 1
        except av.FFmpegError:  # a recording that was cut off is good up to there
            self.damaged += 1
