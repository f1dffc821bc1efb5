"""The feed of a video stream, a snapshot's address, a device or a video file."""

import math
import time
from bisect import bisect_right
from collections import deque
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from threading import Event, Lock, Timer

import av
from av.container import InputContainer

from streamda.cameras.feeds.connecting import open_stream
from streamda.cameras.feeds.feed import RETRY_SECONDS, TOO_LATE, Feed
from streamda.cameras.feeds.timing import Timing, Turns
from streamda.cameras.feeds.web import Snapshot, WebSource
from streamda.pictures import video
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import LIMITS, Decoder, Frame, Packet, Still
from streamda.pictures.stills import Unreadable

STALE_SECONDS = 3.0  # the age at which a frame of a live stream is no longer worth an answer
LATE_SECONDS = 0.5  # Until a turn's frame is so old, newer frames are not decoded in its place.
OPENING_SECONDS = 0.2  # in which a server may send old frames, back to its last key frame
BURST_SECONDS = 0.3  # the wait for the rest of a playlist's part, whose last frame is wanted
HELD_PACKETS = 256  # without a key frame, after which they are decoded whether wanted or not

_TIMED_FORMATS = ("rtsp", "mpegts", "flv", "live_flv")  # in which the camera stamps each packet
_OPTIONS = {
    **LIMITS,
    "rtsp_transport": "tcp",  # UDP loses packets, and each loss costs the frames up to a key frame.
    "allowed_media_types": "video",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
    "live_start_index": "-1",  # a playlist's newest part
}


class StreamFeed(Feed):
    """Reads packets on its thread, and keeps those since the last key frame.

    Decoding waits until a frame is taken. So a busy machine drops whole stretches of video at no
    cost, where a thread that decoded it all would fall behind and leave them in the socket.
    """

    def __init__(self, camera: Camera, news: Event) -> None:
        super().__init__(camera, news)
        self._is_file = not camera.is_address and Path(camera.source).is_file()
        self._is_live = False  # whether it is a stream, rather than a file or snapshots
        self._comes_in_bursts = False  # whether a packet's arrival says nothing about its age
        self._turns = Turns(camera.interval)
        self._turn_at = math.inf  # the time of a turn that still lacks its frame
        self._holding, self._decoding = Lock(), Lock()
        self._packets: list[tuple[Packet, float]] = []
        self._skipped = False  # whether packets before those were never decoded
        self._were_keys = deque([False] * HELD_PACKETS, HELD_PACKETS)  # for the latest packets
        self._decoder: Decoder | None = None

    def take(self) -> Frame | None:
        self._catch_up(until=max(self._turn_at, time.monotonic() - LATE_SECONDS))
        if not self._newest or self._good_at < self._turn_at:  # Its frame is damaged or held back.
            self._catch_up()
        if frame := super().take():
            self._turn_at = math.inf
        return frame

    def _is_stale(self, frame: Frame) -> bool:
        is_late = self._is_live and time.monotonic() - frame.arrived > STALE_SECONDS
        return is_late or super()._is_stale(frame)

    @cached_property
    def _web(self) -> WebSource:
        return WebSource(self._camera)

    def _open(self) -> AbstractContextManager[Snapshot | InputContainer]:
        camera = self._camera
        if self._is_file:
            return video.open_file(Path(camera.source))
        if not camera.is_address:
            return video.open_container(camera.source, _OPTIONS, timeout=camera.timeout)
        if camera.source.lower().startswith("http"):
            return self._web.open(_OPTIONS)
        return open_stream(camera, _OPTIONS)

    def _read(self) -> None:
        began = next_call = time.monotonic()
        try:
            with self._open() as source:
                self._is_live = not (self._is_file or isinstance(source, Snapshot))
                if isinstance(source, Snapshot):
                    next_call += self._read_snapshot(source, began)
                else:
                    self._read_stream(source)
        except (av.FFmpegError, Unreadable) as error:
            if not self._is_file:
                raise
            self._fail(error)
        self.ended = self._is_file
        self._stopping.wait(next_call - time.monotonic())

    def _read_snapshot(self, snapshot: Snapshot, asked_at: float) -> float:
        """Return the seconds from this request to the next."""
        interval = self._camera.interval
        self._patience = max(self._camera.timeout, 2 * interval)
        try:
            if snapshot.age > self._patience:
                self._good_at = min(self._good_at, snapshot.changed_at)
                raise Unreadable(f"its picture is from {snapshot.date}")
            self._keep(Still(snapshot.content), asked_at)
        except Unreadable as error:
            self._drop(str(error))
            return min(interval, RETRY_SECONDS)
        self._offer()
        return interval

    def _read_stream(self, container: InputContainer) -> None:
        stream = video.video_stream(container)
        self._decoder = Decoder(stream)
        try:
            (self._play if self._is_file else self._receive)(container, stream)
            self._catch_up()  # while the packets' container is still open
        finally:
            with self._decoding:
                self._decoder, self._packets = None, []
        self._offer()

    def _play(self, container: InputContainer, stream: av.VideoStream) -> None:
        """Play a file at its own pace, as a camera would send it."""
        due, usual = time.monotonic(), float(1 / (stream.guessed_rate or video.USUAL_RATE))
        self._patience = max(self._camera.timeout, 2 * usual)
        for packet in container.demux(stream):
            if self._stopping.wait(due - time.monotonic()):
                return
            due += float((packet.duration or 0) * (packet.time_base or 0)) or usual
            self._hold(packet, time.monotonic())

    def _receive(self, container: InputContainer, stream: av.VideoStream) -> None:
        """Receive a live stream. Return when it should be opened again at once."""
        timing, is_timed = Timing(), container.format.name in _TIMED_FORMATS
        opened_at = heard_at = time.monotonic()
        self._comes_in_bursts = not (is_timed or stream.codec_context.codec.intra_only)
        after_gap: tuple[Packet, float] | None = None
        for packet in container.demux():  # Sound too, or it would hide that the video has died.
            now = time.monotonic()
            if now - heard_at >= self._camera.timeout:
                raise TimeoutError
            # New settings of the camera may be announced only to a new connection.
            is_hopeless = now - max(self._good_at, opened_at) > 3 * self._camera.timeout
            if self._stopping.is_set() or is_hopeless:
                return
            if packet.stream_index != stream.index or not packet.size:
                continue
            heard_at = now
            if is_timed and packet.dts is not None and packet.time_base:
                timing.update(float(packet.dts * packet.time_base), now)
            if timing.delay > STALE_SECONDS:
                self._drop(TOO_LATE)
            if timing.stays_behind:
                return
            # Frame numbers start again at each key frame, and so can hide a loss. A gap in time
            # shows it, unless the next packet shows that the camera has only lowered its rate.
            if after_gap:
                after_gap[0].is_corrupt |= timing.has_sped_up
                self._hold(*after_gap)
                after_gap = None
            if timing.has_gap and not packet.is_keyframe:
                after_gap = packet, now - timing.delay
            else:
                self._hold(packet, now - timing.delay, may_offer=now - opened_at >= OPENING_SECONDS)
        raise Unreadable("it ended the stream")

    def _hold(self, packet: Packet, arrived: float, *, may_offer: bool = True) -> None:
        assert self._decoder is not None
        # A key frame counts only once the packets have come that the decoder needs to give it.
        self._were_keys.append(packet.is_keyframe)
        needed = self._decoder.packets_for_a_frame
        is_key = self._were_keys[-needed] and self._decoder.has_whole_keys
        with self._holding:
            self._packets.append((packet, arrived))
            if is_key and len(self._packets) > needed:
                self._packets, self._skipped = self._packets[-needed:], True
        # Even if nobody takes frames, one is decoded now and then to see that they are good.
        check_after = self._patience / (4 if is_key else 2)
        if time.monotonic() - self._good_at > check_after or len(self._packets) > HELD_PACKETS:
            self._catch_up()
        may_skip = self.is_calm and not self._camera.rate  # A rate that the user set is kept.
        if self._turns.is_due(arrived, is_key, may_skip):
            if self._comes_in_bursts:
                Timer(BURST_SECONDS, self._begin_turn).start()
            else:
                self._turn_at = arrived
        if self._turn_at < math.inf and may_offer:
            self._offer()

    def _begin_turn(self) -> None:
        self._turn_at = time.monotonic()
        self._offer()

    def _catch_up(self, until: float = math.inf) -> None:
        """Decode the packets that are held, if they had arrived by that time."""
        with self._decoding:
            with self._holding:
                count = bisect_right(self._packets, until, key=lambda held: held[1])
                packets, skipped = self._packets[:count], self._skipped
                self._packets, self._skipped = self._packets[count:], False
            if not (decoder := self._decoder):
                return
            if skipped:
                decoder.restart()
                self._newest = None  # It is seconds old, and the key frame may be damaged.
            for packet, arrived in packets:
                dropped = decoder.dropped
                for shown in decoder.decode(packet):
                    self._keep(shown, arrived - shown.held_for)
                if decoder.dropped > dropped:
                    self._drop("its frames are damaged", decoder.dropped - dropped)
                elif decoder.is_waiting:
                    self._drop(self._flaw or "no key frame has come", 0)
