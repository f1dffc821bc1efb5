"""A thread for each camera that keeps its newest frame at hand, and nothing older."""

import re
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import NamedTuple

import av
from av.container import InputContainer
from PIL import Image

from streamda.pictures import folders, video
from streamda.pictures.cameras_file import Camera
from streamda.pictures.endings import is_picture
from streamda.pictures.stills import Unreadable, read_picture

SILENCE_SECONDS = 10.0  # after which a camera counts as cut off
RETRY_SECONDS = 2.0
HELD_PACKETS = 256  # without a key frame, after which they are decoded whether wanted or not
SCANNING_SHARE = 0.05  # of the time, at most, however many files a folder holds

_SNAPSHOT = re.compile(r"image2|\w+_pipe|mjpeg")  # FFmpeg's formats for a lone picture
_NETWORK = {
    **video.LIMITS,
    "rtsp_transport": "tcp",  # UDP loses packets, and a picture with holes gets a wrong answer
    "allowed_media_types": "video",
    "analyzeduration": "500000",
}


class Frame(NamedTuple):
    picture: Image.Image
    arrived: float  # on the monotonic clock
    path: str | None = None  # within the camera's folder


class Feed(ABC):
    def __init__(self, camera: Camera, news: Event) -> None:
        self.fresh = False  # whether `take` is worth a call
        self.ended = False
        self.trouble: str | None = None  # never with the address, which may hold a password
        self._camera, self._news = camera, news
        self._stopping, self._holding = Event(), Lock()

    def stop(self) -> None:
        """Without waiting: the thread may be stuck on a camera that says nothing."""
        self._stopping.set()

    @abstractmethod
    def take(self) -> Frame | None:
        """The newest frame, unless it was taken before. Never waits for the camera."""

    @abstractmethod
    def _read(self) -> None:
        """Receive for a while, or raise. It is called again until the feed stops or ends."""

    def run(self) -> None:
        while not (self.ended or self._stopping.is_set()):
            try:
                self._read()
            except Exception as error:  # whatever it is, it stays this camera's own
                self._fail(error)
                self._stopping.wait(RETRY_SECONDS)
        self._news.set()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, av.ExitError | TimeoutError):
            self.trouble = f"it sent nothing for {SILENCE_SECONDS:g} s"
        elif isinstance(error, Unreadable):
            self.trouble = str(error)
        else:
            self.trouble = getattr(error, "strerror", None) or type(error).__name__
        self._news.set()

    def _announce(self) -> None:
        if not self.fresh:
            self.fresh = True
            self._news.set()


def open_feed(camera: Camera, news: Event) -> Feed:
    """Start a camera's thread. `news` is set whenever the feed has something to say."""
    is_folder = not camera.is_address and Path(camera.source).is_dir()
    feed = FolderFeed(camera, news) if is_folder else VideoFeed(camera, news)
    Thread(target=feed.run, daemon=True).start()
    return feed


class VideoFeed(Feed):
    """Its thread only reads packets, and keeps those since the last key frame.

    Decoding waits until a frame is wanted. So a busy machine drops whole stretches of video at no
    cost, where a thread that decoded it all would fall behind and leave them in the socket.
    """

    def __init__(self, camera: Camera, news: Event) -> None:
        super().__init__(camera, news)
        self._is_file = not camera.is_address and Path(camera.source).is_file()
        self._decoding = Lock()
        self._packets: list[tuple[av.Packet[av.VideoStream], float]] = []
        self._skipped = False  # whether packets before those were never decoded
        self._decoder: av.VideoCodecContext | None = None
        self._newest: tuple[av.VideoFrame, float] | None = None
        self._decoded_at = time.monotonic()

    def take(self) -> Frame | None:
        self.fresh = False
        with self._decoding:
            self._decode()
            newest, self._newest = self._newest, None
        return Frame(video.upright(newest[0]), newest[1]) if newest else None

    def _read(self) -> None:
        began = time.monotonic()
        try:
            with self._open() as container:
                is_snapshot = bool(_SNAPSHOT.fullmatch(container.format.name))
                stream = video.video_stream(container)
                stream.codec_context.thread_count = 1  # cameras are decoded side by side
                self._decoder = stream.codec_context
                try:
                    self._receive(container, stream)
                finally:
                    with self._decoding:  # while the packets' container is still open
                        self._decode()
                        self._decoder = None
        except (av.FFmpegError, Unreadable) as error:
            if not self._is_file:
                raise
            self._fail(error)
        self.ended = self._is_file
        if self.ended:
            return
        if not (is_snapshot and self._decoded_at > began):
            raise Unreadable("it ended the stream")
        self._stopping.wait(began + 1 / self._camera.rate - time.monotonic())

    def _open(self) -> InputContainer:
        if self._is_file:
            return video.open_file(Path(self._camera.source))
        source, timeout, began = self._camera.source, SILENCE_SECONDS, time.monotonic()
        try:
            return video.open_container(source, _NETWORK, timeout=timeout)
        except av.FFmpegError:
            if time.monotonic() - began >= timeout:  # FFmpeg would call that invalid data
                raise TimeoutError from None
            raise

    def _receive(self, container: InputContainer, stream: av.VideoStream) -> None:
        has_begun, due = False, time.monotonic()
        for packet in container.demux(stream):
            if self._is_file:  # It plays at its own pace, as a camera would.
                self._stopping.wait(due - time.monotonic())
                own = packet.duration and packet.time_base and packet.duration * packet.time_base
                due += float(own or 1 / (stream.guessed_rate or video.USUAL_RATE))
            if self._stopping.is_set():
                return
            has_begun = has_begun or packet.is_keyframe
            if not has_begun:
                continue
            with self._holding:
                if packet.is_keyframe and self._packets:
                    self._packets, self._skipped = [], True
                self._packets.append((packet, time.monotonic()))
            if len(self._packets) > HELD_PACKETS:
                with self._decoding:
                    self._decode()
            self._announce()

    def _decode(self) -> None:
        with self._holding:
            packets, skipped = self._packets, self._skipped
            self._packets, self._skipped = [], False
        if self._decoder is None:
            return
        if skipped:
            self._decoder.flush_buffers()
            self._newest = None
        for packet, arrived in packets:
            try:
                for frame in self._decoder.decode(packet):
                    self._newest, self._decoded_at = (frame, arrived), arrived
                    self.trouble = None
            except av.FFmpegError as error:
                if arrived - self._decoded_at > SILENCE_SECONDS:
                    self._fail(Unreadable(f"its frames cannot be decoded: {error.strerror}"))


class FolderFeed(Feed):
    """Looks for the picture that came last. It polls, since network drives send no events."""

    def __init__(self, camera: Camera, news: Event) -> None:
        super().__init__(camera, news)
        self._folder = Path(camera.source)
        self._newest: Frame | None = None
        self._taken: tuple[int, Path] = 0, Path()
        self._failed: tuple[int, Path] | None = None

    def take(self) -> Frame | None:
        with self._holding:
            self.fresh = False
            newest, self._newest = self._newest, None
        return newest

    def _read(self) -> None:
        began = time.monotonic()
        arrivals = self._arrivals()
        cost = time.monotonic() - began
        self._read_newest(arrivals)
        self._stopping.wait(max(0.5 / max(self._camera.rate, 1), cost / SCANNING_SHARE))

    def _arrivals(self) -> list[tuple[int, Path]]:
        """By the time of the last change, which a copied or moved file does not bring along."""
        if not self._folder.is_dir():
            raise Unreadable("its folder is gone")
        arrivals = []
        for file in filter(is_picture, folders.contents(self._folder).files):
            with suppress(OSError):
                arrivals.append(((self._folder / file).stat().st_ctime_ns, file))
        if self._taken in arrivals:
            return sorted(arrival for arrival in arrivals if arrival > self._taken)
        return sorted(arrival for arrival in arrivals if arrival[0] >= self._taken[0])

    def _read_newest(self, arrivals: list[tuple[int, Path]]) -> None:
        """The very newest may still be half written, and then the one before it serves."""
        for arrival in reversed(arrivals[-2:]):
            try:
                picture = read_picture(self._folder / arrival[1])
            except Unreadable as error:
                if arrival == arrivals[-1]:
                    if arrival == self._failed:  # Nobody is writing to it.
                        self._fail(Unreadable(f"{arrival[1].as_posix()}: {error}"))
                    self._failed = arrival
                continue
            with self._holding:
                self._newest = Frame(picture, time.monotonic(), arrival[1].as_posix())
                self._taken, self.trouble = arrival, None
                self._announce()
            return
