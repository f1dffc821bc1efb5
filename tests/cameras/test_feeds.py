import logging
import os
import shutil
import socket
import time
from contextlib import ExitStack, contextmanager
from email.utils import formatdate
from fractions import Fraction
from itertools import count
from threading import Event, Thread
from urllib.parse import parse_qs, urlsplit

import av
import numpy as np
import pytest
from PIL import Image

from harness import live
from harness.cameras import certificate, encoded, jpeg, web_camera
from harness.daemons import wait_for
from harness.pictures import write_video
from streamda.cameras.feeds import connecting, first_frame, open_feed
from streamda.cameras.feeds import feed as feed_module
from streamda.cameras.feeds.stream import StreamFeed
from streamda.cameras.feeds.timing import Timing, Turns
from streamda.pictures import folders
from streamda.pictures.cameras_file import Camera, resolved
from streamda.pictures.decoding import Decoder
from streamda.pictures.stills import Unreadable

AWKWARD = "p%40d/ #?&=+$x:@'\"\\é"

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
needs_mediamtx = pytest.mark.skipif(not live.find_program("mediamtx"), reason="needs mediamtx")


def grey(level, size=(64, 64)):
    noise = np.random.default_rng(level).integers(-8, 9, (*size[::-1], 3))
    return Image.fromarray(np.uint8(level + noise))


def level_of(frame):
    return pytest.approx(np.mean(frame.picture), abs=5)


def save(picture, path):
    picture.save(path.with_name(".draft"), "PNG")
    path.with_name(".draft").replace(path)


@pytest.fixture
def started(monkeypatch):
    monkeypatch.setattr(feed_module, "RETRY_SECONDS", 0.05)
    running = []

    def start(source, **settings):
        running.append(open_feed(Camera(str(source), **settings), Event()))
        return running[-1]

    yield start
    for feed in running:
        feed.stop()


@contextmanager
def fed_by_hand(path, rate, frames, key_every, **options):
    """Yield a feed without a thread, and packets for it. Their picture turns bright at frame 20."""
    write_video(path, ([grey(10)] * 20 + [grey(200)] * frames)[:frames], 10, key_every, **options)
    feed = StreamFeed(Camera(str(path), rate, timeout=1000), Event())
    with av.open(path) as container:
        feed._decoder = Decoder(container.streams.video[0])
        yield feed, [packet for packet in container.demux() if packet.size]


def streaming(packet_at, rate=20, sound=False):
    """An answer that sends MPEG-TS. `packet_at(n)` gives frame n, or None to leave it out."""

    def answer(request):
        request.reply()
        began, options = time.monotonic(), {"flush_packets": "1", "max_interleave_delta": "1"}
        with av.open(request.wfile, "w", "mpegts", container_options=options) as out:
            stream = out.add_stream("libx264", rate, width=64, height=64)
            audio = sound and out.add_stream("mp2", 48_000, layout="mono")
            for number in count():
                time.sleep(max(began + number / rate - time.monotonic(), 0))
                if found := packet_at(number):
                    packet = av.Packet(found[0])
                    packet.stream, packet.time_base = stream, Fraction(1, rate)
                    packet.pts = packet.dts = number
                    packet.is_keyframe = found[1]
                    out.mux(packet)
                if audio:
                    silence = np.zeros((1, 48_000 // rate), np.int16)
                    frame = av.AudioFrame.from_ndarray(silence, layout="mono")
                    frame.sample_rate, frame.pts = 48_000, number * silence.size
                    out.mux(audio.encode(frame))

    return answer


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
    with fed_by_hand(tmp_path / "a.mp4", 1000, 24, 20, bf="2", b_strategy="0") as (feed, packets):
        for number, packet in enumerate(packets):
            feed._hold(packet, time.monotonic())
            if number == 8:
                feed._catch_up()  # as the feed does now and then, to see that the frames are good
            elif number >= 20 and (frame := feed.take()):
                break

    assert level_of(frame) == 200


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


@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize("name", ["snapshot.jpg", "snapshot%40d.cgi"])
def test_an_address_that_gives_one_picture_is_asked_again_and_stays_online(
    started, name, has_length
):
    content, troubles = jpeg(grey(10)), set()
    headers = {"Content_Length": len(content)} if has_length else {}
    with web_camera(lambda request: request.reply(content, **headers)) as address:
        feed = started(f"{address}/{name}", rate=20)
        for _ in range(3):
            assert wait_for(lambda: troubles.add(feed.trouble) or feed.take())

    assert troubles == {None}


def test_a_snapshot_without_a_length_need_not_close_its_connection():
    with web_camera(lambda r: r.reply(jpeg(grey(90))) or r.rfile.read(1)) as address:
        assert level_of(first_frame(Camera(address))) == 90


@pytest.mark.parametrize("length", [None, "of the part", "of the whole"])
def test_a_snapshot_that_is_cut_short_is_dropped_and_counted(started, length):
    whole = jpeg(grey(200))
    sent = [whole[: len(whole) // 2]]

    def answer(request):
        size = len(sent[0] if length == "of the part" else whole)
        request.reply(sent[0], **({"Content_Length": size} if length else {}))

    with web_camera(answer) as address:
        feed = started(address, rate=20, timeout=0.5)
        wait_for(lambda: feed.dropped > 1 and "damaged" in str(feed.trouble))
        assert feed.take() is None

        sent[0] = whole
        assert level_of(wait_for(feed.take)) == 200


@pytest.mark.parametrize("is_dead", [True, False])
def test_a_snapshot_with_an_old_date_counts_only_if_it_changes(started, is_dead):
    """A server goes on sending a dead camera's last picture, and some cameras misdate theirs."""
    yesterday, calls = formatdate(time.time() - 86_400, usegmt=True), count()

    def answer(request):
        request.reply(jpeg(grey(50 + next(calls) % 2 * (not is_dead))), Last_Modified=yesterday)

    with web_camera(answer) as address:
        feed = started(address, rate=20, timeout=0.5 if is_dead else 60)
        outcome = wait_for(lambda: feed.take() or ("picture is from" in str(feed.trouble)))

    assert (outcome is True) == is_dead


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


def test_a_folder_gives_its_newest_picture_once_that_is_whole(tmp_path, started):
    for number in range(12):
        grey(10 + number).save(tmp_path / f"{number:02}.png")
    feed = started(tmp_path, rate=50)
    assert wait_for(feed.take).path == "11.png"

    whole = jpeg(grey(200))
    (tmp_path / "day").mkdir()
    (tmp_path / "day/late.jpg").write_bytes(whole[:-900] + b"\xff\xd9")
    wait_for(lambda: feed.dropped)
    assert feed.take() is None

    (tmp_path / "day/late.jpg").write_bytes(whole)
    assert level_of(wait_for(feed.take)) == 200


def test_a_picture_that_is_still_being_written_is_not_counted_as_dropped(
    tmp_path, started, monkeypatch
):
    def look(folder):
        (folder / "latest.jpg").write_bytes(whole[: next(sizes)])
        return contents(folder)

    whole, sizes, contents = jpeg(grey(200)), count(700, 200), folders.contents
    monkeypatch.setattr(folders, "contents", look)
    feed = started(tmp_path, rate=50)

    assert level_of(wait_for(feed.take)) == 200
    assert not feed.dropped


def test_a_folder_is_online_only_while_pictures_arrive(tmp_path, started):
    save(grey(10), tmp_path / "old.png")
    os.utime(tmp_path / "old.png", (time.time() - 86_400,) * 2)
    feed = started(tmp_path, timeout=1, rate=10)
    wait_for(lambda: "its newest picture is from" in str(feed.trouble))
    assert feed.take() is None
    assert level_of(first_frame(Camera(str(tmp_path)))) == 10  # It still serves to draw regions.

    assert wait_for(lambda: feed.take() or save(grey(90), tmp_path / "new.png")).path == "new.png"
    wait_for(lambda: feed.trouble == "it sent nothing for 1 s")


@pytest.mark.parametrize(
    ("minutes_old", "settings", "is_online"),
    [
        ([13, 8, 3], {}, True),
        ([13, 8, 3], {"timeout": 60}, False),
        ([21, 16, 11], {}, False),
        ([8.1, 8, 3], {}, False),  # One outage is no pace.
        ([4320, 2880, 1440], {}, False),
    ],
)
def test_a_folder_may_keep_to_a_pace_of_minutes(
    tmp_path, started, minutes_old, settings, is_online
):
    for number, minutes in enumerate(minutes_old):
        save(grey(10), tmp_path / f"{number}.png")
        os.utime(tmp_path / f"{number}.png", (time.time() - 60 * minutes,) * 2)
    feed = started(tmp_path, **settings)

    wait_for(lambda: feed.fresh or feed.trouble)

    assert bool(feed.take()) == (feed.trouble is None) == is_online


def test_a_picture_that_is_archived_or_given_other_rights_is_not_new(
    tmp_path, started, monkeypatch
):
    def wait_for_scans():
        wanted = len(scans) + 3
        wait_for(lambda: len(scans) > wanted)

    contents, scans = folders.contents, []
    monkeypatch.setattr(folders, "contents", lambda x: scans.append(x) or contents(x))
    for name in "abc":
        save(grey(10), tmp_path / f"{name}.png")
    feed = started(tmp_path, rate=50)
    wait_for(feed.take)
    wait_for_scans()

    (tmp_path / "archive").mkdir()
    (tmp_path / "a.png").rename(tmp_path / "archive/a.png")
    (tmp_path / "b.png").chmod(0o400)
    wait_for_scans()

    assert feed.take() is None


@pytest.mark.parametrize("kind", ["Basic", "MD5", "SHA-256", "query"])
def test_any_password_works_over_http_and_stays_out_of_the_log(tmp_path, kind, caplog, monkeypatch):
    def answer(request):
        if kind == "query":
            is_right = parse_qs(urlsplit(request.path).query) == {"key": [AWKWARD], "n": ["1"]}
        else:
            is_right = request.has_login("me", AWKWARD, kind)
        if is_right:
            request.reply(jpeg(grey(90)))

    monkeypatch.setenv("P", AWKWARD)
    caplog.set_level(logging.INFO)
    with web_camera(answer) as address:
        source = address.replace("//", "//me:${P}@") + "/a.jpg"
        source = address + "/a.jpg?key=${P}&n=1" if kind == "query" else source
        assert level_of(first_frame(resolved(Camera(source), tmp_path))) == 90

    assert "a.jpg" not in caplog.text


@contextmanager
def refusing_rtsp(logins):
    """Yield the address of a camera that refuses every login, and notes each."""

    def refuse(connection):
        with connection, connection.makefile() as lines:
            for line in lines:
                if line.startswith("CSeq"):
                    sequence = line.strip()
                elif line.startswith("Authorization"):
                    logins.append(line)
                elif not line.strip():
                    reply = f"RTSP/1.0 401 No\r\n{sequence}\r\nWWW-Authenticate: Basic realm=a"
                    connection.sendall(f"{reply}\r\n\r\n".encode())

    def serve():
        with pytest.raises(OSError):
            while True:
                refuse(server.accept()[0])

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=serve, daemon=True).start()
        yield f"rtsp://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind", ["rtsp", "Basic", "MD5", "page"])
def test_a_refused_login_is_tried_once_and_then_left_alone(started, kind):
    logins = []

    def answer(request):
        if kind == "page" or "Authorization" in request.headers:
            logins.append(request.path)
        if kind == "page":
            request.reply(b'{"error": "login failed"}', Content_Type="application/json")
        else:
            request.has_login("me", "another", kind)

    with refusing_rtsp(logins) if kind == "rtsp" else web_camera(answer) as address:
        feed = started(address.replace("//", "//me:hunter2%40d@") + "/a.jpg?key=hunter2")
        trouble = wait_for(lambda: feed.trouble)
        time.sleep(10 * feed_module.RETRY_SECONDS)

    assert len(logins) == 1
    assert "password" in trouble or "login" in trouble
    assert "hunter2" not in trouble


@pytest.mark.parametrize("scheme", ["rtsp", "rtsps", "rtmp", "http", "https"])
def test_a_closed_port_is_named_as_the_cause(scheme):
    source = f"{scheme}://me:hunter2@127.0.0.1:{live.free_port()}/a/b?key=hunter2"
    with pytest.raises(Unreadable, match=r"^it refuses the connection[^2]*$"):
        first_frame(Camera(source))


@contextmanager
def camera_with_tls(kind, folder, pem):
    """Yield the address of a camera that shows grey(90)."""
    packets = encoded([grey(90)] * 10)
    if kind == "rtsps":
        port = live.free_port()
        tls = {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
        tls |= {"rtspServerCert": str(pem), "rtspServerKey": str(pem.with_suffix(".key"))}
        clip = write_video(folder / "a.mp4", [grey(90)] * 10, 20, 2)
        with live.rtsp_server(folder, **tls) as plain, live.RtspCamera(clip, plain, "a"):
            yield f"rtsps://{live.USER}:{live.PASSWORD}@127.0.0.1:{port}/a"
        return
    part = write_video(folder / "a.ts", [grey(90)] * 10).read_bytes()
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\npart.ts\n"
    answers = {
        "snapshot": lambda request: request.reply(jpeg(grey(90))),
        "stream": streaming(lambda number: packets[number % 10]),
        "playlist": lambda request: request.reply(part if "part" in request.path else playlist),
    }
    with web_camera(answers[kind], pem) as address:
        yield f"{address}/live"


@needs_openssl
@pytest.mark.parametrize(
    "kind", ["snapshot", "stream", "playlist", pytest.param("rtsps", marks=needs_mediamtx)]
)
def test_a_certificate_must_come_from_a_trusted_ca_or_be_the_pinned_one(
    tmp_path, kind, monkeypatch
):
    ca, other = certificate(tmp_path, "ca", None), certificate(tmp_path, "other")
    issued = certificate(tmp_path, "issued", ca=ca)
    misnamed = certificate(tmp_path, "misnamed", "DNS:*.cameras.example", ca)
    own = certificate(tmp_path, "IP Camera", None)

    def outcomes(pem, *trusts):
        with camera_with_tls(kind, tmp_path, pem) as address:
            for trust in trusts:
                try:
                    camera = Camera(address, **{key: str(file) for key, file in trust.items()})
                    yield level_of(first_frame(camera)) == 90
                except Unreadable as error:
                    assert "its certificate is not trusted" in str(error)
                    yield False

    assert list(outcomes(issued, {}, {"ca": other}, {"ca": ca})) == [False, False, True]
    assert list(outcomes(misnamed, {"ca": ca}, {"certificate": misnamed})) == [False, True]
    assert list(outcomes(own, {"certificate": other}, {"certificate": own})) == [False, True]
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    assert list(outcomes(issued, {})) == [True]


@needs_openssl
@needs_mediamtx
def test_ffmpeg_refuses_another_certificate_than_the_one_that_was_checked(tmp_path, monkeypatch):
    pinned, other = certificate(tmp_path, "pinned"), certificate(tmp_path, "other")
    options = connecting.tls_options
    with web_camera(print, pinned) as honest, camera_with_tls("rtsps", tmp_path, other) as address:
        port = urlsplit(honest).port
        monkeypatch.setattr(connecting, "tls_options", lambda c, host, _: options(c, host, port))
        with pytest.raises(Unreadable, match="Input/output error"):
            first_frame(Camera(address, certificate=str(pinned)))


@needs_openssl
def test_the_parts_of_a_playlist_are_checked_too(tmp_path):
    with camera_with_tls("playlist", tmp_path, certificate(tmp_path, "other")) as elsewhere:
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{elsewhere}/part.ts\n".encode()
        with (
            web_camera(lambda request: request.reply(playlist)) as address,
            pytest.raises(Unreadable, match="not trusted"),
        ):
            first_frame(Camera(address))


@needs_mediamtx
@pytest.mark.parametrize("method", ["basic", "digest"])
def test_a_real_rtsp_server_takes_an_awkward_password_and_names_a_wrong_path(
    tmp_path, method, monkeypatch
):
    password = "a@d!$()*+;<=>[]^{}#&" * 2  # mediamtx allows no other signs
    monkeypatch.setenv("P", password)
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "me", "pass": password, "permissions": [{"action": "read"}]},
    ]
    clip = write_video(tmp_path / "a.mp4", [grey(90)] * 10, 20, 2)
    with ExitStack() as stack:
        server = live.rtsp_server(tmp_path, authInternalUsers=users, rtspAuthMethods=[method])
        port = stack.enter_context(server)
        stack.enter_context(live.RtspCamera(clip, port, "a"))

        def frame_at(path):
            camera = Camera(f"rtsp://me:${{P}}@127.0.0.1:{port}/{path}")
            return first_frame(resolved(camera, tmp_path))

        assert level_of(frame_at("a")) == 90
        with pytest.raises(Unreadable, match="no stream at that path"):
            frame_at("b")
