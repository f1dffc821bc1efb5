"""Which of a stream's frames are decoded and given."""

import time
from contextlib import contextmanager
from threading import Event

import av
import numpy as np
import pytest

from harness.cameras import encoded, web_camera
from harness.daemons import wait_for
from harness.pictures import write_video
from streamda.cameras.feeds import first_frame
from streamda.cameras.feeds.stream import StreamFeed
from streamda.cameras.feeds.timing import Turns
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Decoder
from tests.cameras.feeds.sources import grey, level_of


@contextmanager
def fed_by_hand(path, rate, frames, key_every, **options):
    """Yield a feed without a thread, and packets for it. Their picture turns bright at frame 20."""
    write_video(path, ([grey(10)] * 20 + [grey(200)] * frames)[:frames], 10, key_every, **options)
    feed = StreamFeed(Camera(str(path), rate, timeout=1000), Event())
    with av.open(path) as container:
        feed._decoder = Decoder(container.streams.video[0])
        yield feed, [packet for packet in container.demux() if packet.size]


@pytest.mark.parametrize(("key_every", "reordered"), [(7, "0"), (7, "2"), (1000, "0")])
def test_a_slow_reader_gets_the_newest_frame_and_no_backlog(
    tmp_path, started, key_every, reordered
):
    frames = [grey(10)] * 299 + [grey(200)]
    feed = started(write_video(tmp_path / "a.mp4", frames, 1000, key_every, bf=reordered))

    wait_for(lambda: feed.ended)

    assert level_of(feed.take()) == 200
    assert feed.take() is None
    assert (feed.trouble, feed.dropped) == (None, 0)


def test_frames_between_key_frames_are_not_decoded_if_those_suffice(tmp_path, started, monkeypatch):
    decode, decoded = Decoder.decode, []
    monkeypatch.setattr(Decoder, "decode", lambda *both: decoded.append(1) or decode(*both))
    feed = started(write_video(tmp_path / "a.mp4", [grey(99)] * 300, 100, 50), rate=2)
    taken = 0

    while not feed.ended:
        wait_for(lambda: feed.fresh or feed.ended)
        taken += bool(feed.take())
        wait_for(lambda: feed.fresh or feed.ended)

    assert taken >= 4
    assert len(decoded) < 250


@pytest.mark.parametrize("keys", [1, 12, 24, 25, 37, 50, 300, 10**6, "irregular"])
@pytest.mark.parametrize("rate", [0.2, 0.5, 1, 2, 10, 20])
def test_turns_keep_their_rate_whenever_key_frames_come(rate, keys):
    turns, rng = Turns(1 / rate), np.random.default_rng(0)
    is_key = rng.random(5000) < 0.02 if keys == "irregular" else np.arange(5000) % keys == 0
    is_key[0], moments = True, np.arange(5000) / 25 + rng.normal(0, 0.005, 5000)

    frames = zip(moments.tolist(), is_key.tolist(), strict=True)
    taken = [moment for moment, key in frames if turns.is_due(moment, key)]

    assert len(taken) == pytest.approx(200 * rate, rel=0.015, abs=1)
    assert np.diff([*taken, 200]).max() <= 2 / rate + 0.2


def test_turns_settle_on_key_frames_that_come_out_of_step():
    turns, is_key = Turns(1), lambda n: n == 0 or n % 25 == 12

    taken = [n for n in range(500) if turns.is_due(n / 25, is_key(n))]

    assert taken[-10:] == list(range(262, 500, 25))


@pytest.mark.parametrize(("key_every", "longest"), [(25, 1), (50, 2), (60, 2.4), (300, 2.5)])
def test_turns_that_may_be_skipped_wait_for_a_key_frame_only_briefly(key_every, longest):
    turns = Turns(1)

    taken = [n for n in range(3000) if turns.is_due(n / 25, n % key_every == 0, may_skip=True)]

    assert np.diff(taken[6:]).max() / 25 <= longest
    assert key_every > 60 or set(np.diff(taken[6:])) == {key_every}


@pytest.mark.parametrize(("rate", "expected"), [(None, [0, 1, 2, 4, 6]), (1, range(7))])
def test_only_a_calm_camera_without_a_rate_skips_turns(tmp_path, rate, expected):
    began, turns = time.monotonic() + 1000, []  # No frame is late, however slow the test is.

    with fed_by_hand(tmp_path / "a.mp4", rate, 65, 20) as (feed, packets):
        feed.is_calm = True
        for number, packet in enumerate(packets):
            feed._hold(packet, began + number / 10)
            if feed.fresh:
                turns.append(round(feed.take().arrived - began))

    assert turns == list(expected)


def test_an_old_frame_does_not_stand_in_for_a_key_frame_that_the_decoder_holds_back(tmp_path):
    frames = []

    with fed_by_hand(tmp_path / "a.mp4", 1000, 24, 20, bf="2", b_strategy="0") as (feed, packets):
        for number, packet in enumerate(packets):
            feed._hold(packet, time.monotonic())
            if number == 8:
                feed._catch_up()  # as the feed does now and then, to see that the frames are good
            elif number >= 20:
                frames += filter(None, [feed.take()])

    assert frames[0].frame.time >= 1.5
    assert level_of(frames[-1]) == 200


@pytest.mark.parametrize(
    ("codec", "key_every", "options"),
    [("libx264", 10, {"bf": "2", "b_strategy": "0"}), ("libx265", 10, {}), ("libx265", 1, {})],
)
def test_a_slow_reader_gets_a_frame_even_if_it_always_comes_just_after_a_key_frame(
    tmp_path, codec, key_every, options
):
    packets = encoded([grey(50 + number) for number in range(41)], codec, key_every, **options)
    path, levels = tmp_path / f"a.h{codec[-3:]}", []
    path.write_bytes(b"".join(content for content, _ in packets))
    feed = StreamFeed(Camera(str(path), rate=10, timeout=1000), Event())
    began = time.monotonic() + 1000  # No frame is late, however slow the test is.

    with av.open(path) as container:
        feed._decoder = Decoder(container.streams.video[0])
        for number, packet in enumerate(x for x in container.demux() if x.size):
            feed._hold(packet, began + number / 10)
            if number and number % 10 == 0:
                levels.append((frame := feed.take()) and level_of(frame))

    assert levels == [58, 68, 78, 88]


def test_a_stream_with_intra_refresh_is_decoded_without_a_break(tmp_path):
    """Its key frames do not stand alone, so a decoder that skips to one gives nothing for long."""
    options, frames = {"intra-refresh": "1"}, []

    with fed_by_hand(tmp_path / "a.mp4", 1000, 100, 10, **options) as (feed, packets):
        for number, packet in enumerate(packets):
            feed._hold(packet, time.monotonic())
            if number % 4 == 0:
                frames.append(feed.take())

    assert all(frames[-12:])


def test_a_playlist_gives_the_last_frames_of_its_newest_part(tmp_path, monkeypatch):
    monkeypatch.setattr("streamda.cameras.feeds.stream.BURST_SECONDS", 1.5)  # for a busy machine
    part = write_video(tmp_path / "a.ts", [grey(10)] * 10 + [grey(200)] * 10, 10, 100).read_bytes()
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\npart.ts\n"

    with web_camera(lambda r: r.reply(part if "part" in r.path else playlist)) as address:
        assert level_of(first_frame(Camera(address))) == 200
