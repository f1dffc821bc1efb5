import socket
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Event, Thread

import numpy as np
import pytest
from PIL import Image

from harness.daemons import wait_for
from harness.pictures import write_video
from streamda.cameras import feeds
from streamda.cameras.cameras import Cameras
from streamda.cameras.feeds import open_feed
from streamda.pictures.cameras_file import Camera


def grey(level):
    return Image.new("RGB", (32, 32), (level,) * 3)


@pytest.fixture
def started():
    running = []

    def start(source, **settings):
        running.append(open_feed(Camera(str(source), **settings), Event()))
        return running[-1]

    yield start
    for feed in running:
        feed.stop()


@pytest.mark.parametrize(("key_every", "reordered"), [(7, "0"), (7, "2"), (1000, "0")])
def test_a_slow_reader_gets_the_newest_frame_and_no_backlog(
    tmp_path, started, key_every, reordered
):
    frames = [grey(10)] * 299 + [grey(200)]
    feed = started(write_video(tmp_path / "a.mp4", frames, 1000, key_every, bf=reordered))

    wait_for(lambda: feed.ended)

    assert np.mean(feed.take().picture) == pytest.approx(200, abs=5)
    assert feed.take() is None


@pytest.mark.parametrize("name", ["snapshot.jpg", "snapshot.cgi"])
def test_an_address_that_gives_one_picture_is_asked_again_and_stays_online(tmp_path, started, name):
    grey(10).save(tmp_path / name, "JPEG")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        feed = started(f"http://127.0.0.1:{web.server_port}/{name}", rate=20)
        troubles = set()

        for _ in range(3):
            assert wait_for(lambda: troubles.add(feed.trouble) or feed.take())

        web.shutdown()
    assert troubles == {None}


def test_a_folder_gives_its_newest_picture_once_that_is_whole(tmp_path, started):
    for number in range(12):
        grey(number).save(tmp_path / f"{number:02}.png")
    feed = started(tmp_path, rate=50)
    assert wait_for(feed.take).path == "11.png"

    whole = (tmp_path / "05.png").read_bytes()
    (tmp_path / "day").mkdir()
    (tmp_path / "day/late.png").write_bytes(whole[:40])
    assert "day/late.png" in wait_for(lambda: feed.trouble)
    assert feed.take() is None

    (tmp_path / "day/late.png").write_bytes(whole)
    assert np.mean(wait_for(feed.take).picture) == 5
    assert feed.trouble is None


def test_a_camera_that_says_nothing_is_given_up_and_called_again(started, monkeypatch):
    monkeypatch.setattr(feeds, "SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(feeds, "RETRY_SECONDS", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(30)
        feed = started(f"rtsp://me:hunter2@127.0.0.1:{mute.getsockname()[1]}/?key=hunter2")
        with mute.accept()[0], mute.accept()[0]:
            assert feed.trouble == "it sent nothing for 0.2 s"


def test_cameras_take_turns_when_each_fills_a_batch(tmp_path):
    path = write_video(tmp_path / "a.mp4", [grey(99)] * 600, rate=100)
    regions = {str(n): (0, 0, 8, 8) for n in range(12)}
    settings = {name: Camera(str(path), 1000, regions) for name in "abc"}
    settings["outside"] = Camera(str(path), 1000, {"far": (0, 0, 99, 99)})
    turns = []

    with closing(Cameras(settings)) as cameras:
        for shots in cameras.rounds(Event()):
            turns += [shot.camera for shot in shots]
            wait_for(lambda: all(c.feed.fresh for c in cameras._watched.values()))
            if len(turns) >= 18:
                break

    assert all(turns.count(name) >= 5 for name in "abc")
    assert cameras.failed == ["outside"]
