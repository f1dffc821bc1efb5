"""Decoding only frames that are whole, and showing them as a player does."""

from collections import deque
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import PictureType
from numpy.typing import NDArray
from PIL import Image

from streamda.pictures.h264 import FrameNumbers
from streamda.pictures.regions import Pixels
from streamda.pictures.stills import MAX_PIXELS, Unreadable, checksum, read_picture

Packet: TypeAlias = "av.Packet[Any]"

# FFmpeg then refuses a larger frame before it makes room for it, also in the middle of a stream.
LIMITS = {"max_pixels": str(MAX_PIXELS)}
# After damage, frames are held back until this many in a row were whole, because a damaged frame
# now and then decodes without an error, and damage tends to last.
PROVING_FRAMES = 4
# A damaged H.265 key frame passes half of the time, so one that follows skipped frames waits too.
HEVC_PROVING_FRAMES = 3
MARKED_AFTER = 6  # frames, by when an H.265 decoder has usually let go of a frame's buffer

_PLANAR = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p")
_STRICT = {**LIMITS, "err_detect": "explode"}
# These codecs mark a frame that they had to patch up. If strict, they would also refuse good frames
# for the sake of a camera's malformed metadata.
_OPTIONS = {"h264": {**LIMITS, "err_detect": "aggressive"}, "mpeg4": LIMITS}


class Still:
    """A picture file's content, decoded. Raises `Unreadable` if it is damaged or cut short."""

    arrived = 0.0  # on the monotonic clock, if it comes from a camera

    def __init__(self, content: bytes, path: str | None = None) -> None:
        self.picture, self.checksum = read_picture(content), checksum(content)
        self.path = path  # within the camera's folder, if it has one
        self.size, self.crop = self.picture.size, self.picture.crop
        if content.startswith(b"\xff\xd8"):  # Pillow silently fills a JPEG's holes with grey.
            decoder = av.CodecContext.create("mjpeg", "r")
            decoder.options = {**_STRICT, "lowres": "3"}
            with suppress(av.PatchWelcomeError):  # a kind of JPEG that FFmpeg does not know
                try:
                    decoder.decode(av.Packet(content))
                except av.InvalidDataError:
                    raise Unreadable("it is damaged") from None

    @cached_property
    def planes(self) -> list[NDArray[Any]]:
        return list(np.atleast_3d(np.asarray(self.picture)).transpose(2, 0, 1))


class Shown:
    """A frame of video, turned and mirrored by its display matrix, and with square pixels.

    It is converted to RGB only when `picture` or `crop` asks for that.
    """

    arrived = 0.0  # on the monotonic clock, less the time by which its stream had fallen behind

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float = 1, held_for: float = 0) -> None:
        self.frame = frame
        self.held_for = held_for  # the seconds for which the decoder kept it, to reorder frames
        # `frame.side_data` would make a cycle, which keeps the pixels until the collector runs.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        self._is_turned = abs(b) > abs(a)
        self._steps = [-1 if x < 0 else 1 for x in ((b, c) if self._is_turned else (d, a))]
        size = max(round(frame.width * pixel_aspect), 1), frame.height
        self.size = size[::-1] if self._is_turned else size

    @cached_property
    def picture(self) -> Image.Image:
        return Image.fromarray(self._pixels)

    @cached_property
    def planes(self) -> list[NDArray[Any]]:
        """The upright Y, U and V, or a raw frame's one channel. Each covers the whole frame."""
        frame = self.frame
        if self._is_raw:
            return [self._pixels]
        if frame.format.name not in _PLANAR:
            frame = frame.reformat(format="yuv420p", threads=1)
        return [self._upright(_rows(plane)[:, : plane.width]) for plane in frame.planes]

    def crop(self, box: Pixels) -> Image.Image:
        left, top, right, bottom = box
        return Image.fromarray(self._pixels[top:bottom, left:right])

    @property
    def _is_raw(self) -> bool:
        """Whether it has one channel of over 8 bits, as a thermal camera's has."""
        components = self.frame.format.components
        return len(components) == 1 and components[0].bits > 8

    @cached_property
    def _pixels(self) -> NDArray[Any]:
        width, height = self.size[::-1] if self._is_turned else self.size
        raw_form = "grayf32le" if self.frame.format.name.startswith("grayf") else "gray16le"
        form = raw_form if self._is_raw else "rgb24"
        pixels = self.frame.to_ndarray(width=width, height=height, format=form, threads=1)
        return self._upright(pixels.astype(np.int32) if form == "gray16le" else pixels)

    def _upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        down, across = self._steps
        return (pixels.swapaxes(0, 1) if self._is_turned else pixels)[::down, ::across]


Frame: TypeAlias = Shown | Still


class Decoder:
    """Gives a stream's frames. After a damaged or lost one, it gives none until a key frame.

    Left to itself, FFmpeg patches a damaged frame with parts of older ones, and builds on it.
    """

    def __init__(self, stream: av.VideoStream) -> None:
        self.dropped = 0  # frames that were damaged, or were built on a damaged one
        self.is_waiting = True  # for a key frame
        # With intra refresh, a key frame only begins to renew the picture, which takes seconds.
        self.has_whole_keys = True
        self._stream, self._context = stream, stream.codec_context
        self._codec = self._context.name
        self._has_begun = self._was_damaged = self._awaits_first = False
        self._context.options = dict(_OPTIONS.get(self._codec, _STRICT))
        self._context.thread_count = 1  # With more, H.264's decoder does not mark what it patched.
        is_h264 = self._codec == "h264"
        self._numbers = FrameNumbers(self._context.extradata or b"") if is_h264 else None
        self._stated_aspect = stream.sample_aspect_ratio  # The container overrules the codec.
        self._first_aspect = self._context.sample_aspect_ratio
        self._unproven: list[Shown] = []
        self._to_prove = 0  # whole frames that must still come before any is trusted
        self._recent: deque[av.VideoFrame] = deque()

    @property
    def packets_for_a_frame(self) -> int:
        """How many packets, from a key frame on, it takes to get a frame after a `restart`."""
        return (HEVC_PROVING_FRAMES if self._codec == "hevc" else 1) + self._context.reorder_depth

    def restart(self) -> None:
        """Forget all earlier frames, and wait for a key frame."""
        self.is_waiting, self._unproven = True, []
        if self._codec == "hevc":
            self._to_prove = max(self._to_prove, HEVC_PROVING_FRAMES)
        if self._numbers:
            self._numbers.restart()

    def decode(self, packet: Packet) -> list[Shown]:
        """Return the frames that this packet completes. An empty packet ends the stream."""
        if self.is_waiting:
            if not packet.is_keyframe:
                self.dropped += bool(packet.size and self._has_begun)
                return []
            self._begin(packet)
        with suppress(av.FFmpegError):
            if not (packet.is_corrupt or (self._numbers and self._numbers.has_gap(bytes(packet)))):
                frames = self._context.decode(packet)
                if not any(frame.is_corrupt or self._is_unfinished(frame) for frame in frames):
                    return self._proven(frames, packet)
        self.dropped += 1 + len(self._unproven)
        self._was_damaged = True
        self._to_prove = 0 if self._context.codec.intra_only else PROVING_FRAMES
        self.restart()
        return []

    def _begin(self, key_packet: Packet) -> None:
        self._context.flush_buffers()
        if self._was_damaged:  # A flush leaves coefficients behind, and they spoil the next frame.
            with suppress(av.FFmpegError):
                self._context.decode(key_packet)
            self._context.flush_buffers()
        self.is_waiting = self._was_damaged = False
        self._has_begun = self._awaits_first = True

    def _proven(self, frames: list[av.VideoFrame], packet: Packet) -> list[Shown]:
        """Return the frames that can be trusted. A B-frame waits for the frame it is built on."""
        if frames and self._awaits_first:
            self._awaits_first, self.has_whole_keys = False, frames[0].pict_type != PictureType.P
        aspect = self._context.sample_aspect_ratio
        aspect = self._stated_aspect if aspect == self._first_aspect else aspect
        self._unproven += [Shown(frame, float(aspect or 1)) for frame in frames]
        self._to_prove = max(self._to_prove - len(frames), 0)
        count = 0 if self._to_prove and packet.size else len(self._unproven)
        while packet.size and count and self._unproven[count - 1].frame.pict_type == PictureType.B:
            count -= 1
        proven, self._unproven = self._unproven[:count], self._unproven[count:]
        for shown in proven:
            if packet.dts is not None and shown.frame.pts is not None and packet.time_base:
                shown.held_for = max(float((packet.dts - shown.frame.pts) * packet.time_base), 0)
        return proven

    def _is_unfinished(self, frame: av.VideoFrame) -> bool:
        """Whether an H.265 frame's data ended before its last pixel, which FFmpeg does not report.

        The rest of such a frame is whatever its buffer held. A new buffer holds zeros, which are
        no real colour. So the last pixel's colour is zeroed before a buffer is used again.
        """
        if self._codec != "hevc" or len(frame.planes) < 3:
            return False
        self._recent.append(frame)
        if len(self._recent) > MARKED_AFTER:
            old = self._recent.popleft()
            old.make_writable()  # This copies it if the decoder still builds on it.
            for sample in _last_colour(old):
                sample[:] = 0
        return not any(sample.any() for sample in _last_colour(frame))


def _rows(plane: av.video.plane.VideoPlane) -> NDArray[np.uint8]:
    """View a plane's bytes, with the padding at the end of each row."""
    return np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)


def _last_colour(frame: av.VideoFrame) -> list[NDArray[np.uint8]]:
    size = 1 if frame.format.components[0].bits <= 8 else 2
    return [_rows(p)[-1, size * (p.width - 1) : size * p.width] for p in frame.planes[1:3]]
