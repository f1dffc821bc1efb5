"""Streams that are damaged, late or silent."""

import socket
import time
from itertools import count
from threading import Event

import numpy as np
import pytest

from harness.cameras import encoded, jpeg, web_camera
from harness.daemons import wait_for
from streamda.cameras.feeds.timing import Timing
from tests.cameras.feeds.sources import grey, level_of, streaming


def test_motion_jpeg_skips_a_damaged_part(started):
    good, bad = jpeg(grey(60)), jpeg(grey(200))[:-900] + b"\xff\xd9"

    def answer(request):
        request.reply(Content_Type="multipart/x-mixed-replace; boundary=next")
        for number in count():
            part = bad if number % 2 else good
            head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(part)}\r\n\r\n"
            request.wfile.write(head.encode() + part + b"\r\n")
            time.sleep(0.03)

    with web_camera(answer) as address:
        feed = started(address, rate=100)
        while feed.dropped < 3:
            assert level_of(wait_for(feed.take)) == 60


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("sound only", "sent nothing for 2 s"), ("no key frames", "damaged"), ("cut", "damaged")],
)
def test_a_stream_whose_video_fails_goes_offline_and_comes_back(started, fault, cause):
    before, after = (encoded([grey(level + n) for n in range(10)]) for level in (50, 200))
    packets, broken = [before], Event()

    def packet_at(number):
        content, is_keyframe = packets[0][number % 10]
        if not broken.is_set():
            return content, is_keyframe
        if fault == "sound only" or (fault == "no key frames" and is_keyframe):
            return None
        return content[:-20] if fault == "cut" else content, is_keyframe

    with web_camera(streaming(packet_at, sound=True)) as address:
        feed = started(address, timeout=2)
        assert np.mean(wait_for(feed.take).picture) < 70
        broken.set()
        wait_for(lambda: cause in str(feed.trouble))
        assert feed.take() is None

        packets[0] = after
        broken.clear()
        assert np.mean(wait_for(feed.take).picture) > 190


def test_frames_that_build_on_a_lost_key_frame_are_dropped_though_their_numbers_follow_on(started):
    packets = encoded([grey(50)] * 10 + [grey(200)] * 20)

    def packet_at(number):
        return None if 15 <= number < 25 else packets[max(number - 10, number % 10) % 30]

    with web_camera(streaming(packet_at)) as address:
        feed = started(address, rate=1000)
        wait_for(lambda: (frame := feed.take()) and np.mean(frame.picture) > 190)

    assert feed.dropped


def test_a_camera_that_lowers_its_frame_rate_has_lost_no_frames(started):
    packets = encoded([grey(50)] * 21 + [grey(200)] * 200, key_every=1000)

    def packet_at(number):
        return (
            packets[min(number, 20 + (number - 20) // 10)]
            if number < 20 or not number % 10
            else None
        )

    with web_camera(streaming(packet_at)) as address:
        feed = started(address, rate=1000)
        wait_for(lambda: feed.dropped or ((frame := feed.take()) and np.mean(frame.picture) > 190))

    assert not feed.dropped


def test_a_stream_whose_frames_all_come_late_is_offline(started, monkeypatch):
    monkeypatch.setattr(Timing, "update", lambda self, *_: setattr(self, "delay", 3.1))
    packets = encoded([grey(99)] * 10)

    with web_camera(streaming(lambda number: packets[number % 10])) as address:
        feed = started(address, timeout=4)
        wait_for(lambda: feed.take() or feed.trouble, 30)

        assert feed.take() is None
        wait_for(lambda: "too late" in str(feed.trouble))


def test_frames_that_a_stall_has_held_up_are_not_taken_for_fresh(started):
    packets, stalled = encoded([grey(99)] * 10), Event()

    def packet_at(number):
        if number == 30 and not stalled.is_set():
            time.sleep(4)
            stalled.set()
        time.sleep(0.05 * stalled.is_set())  # The link is now too slow to catch up.
        return packets[number % 10]

    calls, answer = [], streaming(packet_at)
    with web_camera(lambda request: calls.append(time.monotonic()) or answer(request)) as address:
        feed = started(address, rate=20)
        wait_for(feed.take)
        wait_for(lambda: stalled.is_set() or (feed.take() and False))

        assert wait_for(feed.take).arrived > calls[1]
        assert feed.dropped


def test_a_camera_that_says_nothing_is_given_up_and_called_again(started):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(30)
        address = f"rtsp://me:hunter2@127.0.0.1:{mute.getsockname()[1]}/?key=hunter2"
        feed = started(address, timeout=0.2)
        with mute.accept()[0], mute.accept()[0]:
            assert feed.trouble == "it sent nothing for 0.2 s"
