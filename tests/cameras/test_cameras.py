from contextlib import closing
from threading import Event

from PIL import Image

from harness.daemons import wait_for
from harness.pictures import write_video
from streamda.cameras.cameras import Cameras
from streamda.pictures.cameras_file import Camera, Config


def grey(level):
    return Image.new("RGB", (32, 32), (level,) * 3)


def test_cameras_take_turns_when_each_fills_a_batch(tmp_path):
    path = write_video(tmp_path / "a.mp4", [grey(99)] * 600, rate=100)
    regions = {str(n): (0, 0, 8, 8) for n in range(12)}
    settings = {name: Camera(str(path), 1000, regions) for name in "abc"}
    settings["outside"] = Camera(str(path), 1000, {"far": (0, 0, 99, 99)})
    turns = []

    with closing(Cameras(Config(settings), lambda _, frame: list(frame.boxes))) as cameras:
        for shots in cameras.rounds(Event()):
            turns += [shot.camera for shot in shots]
            wait_for(lambda: all(c.feed.fresh for c in cameras._watched.values()))
            if len(turns) >= 18:
                break

    assert all(turns.count(name) >= 5 for name in "abc")
    assert cameras.failed == {"outside"}
