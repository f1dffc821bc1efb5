from contextlib import ExitStack, closing
from threading import Event

import numpy as np
import pytest
from PIL import Image

from harness.daemons import wait_for
from harness.pictures import write_video
from streamda.cameras.cameras import Watched, take_shots
from streamda.cameras.placing import place_regions
from streamda.pictures.cameras_file import Camera, Config, StateSettings
from streamda.pictures.refs import PictureFolder
from streamda.pictures.stills import Unreadable
from tests.cameras.feeds.sources import grey, save


@pytest.fixture
def watched():
    def start(source, **settings):
        config = Config({"gate": Camera(str(source), rate=50, **settings)})
        camera = Watched("gate", config, [], Event())
        stack.callback(camera.feed.stop)
        return camera

    with ExitStack() as stack:
        yield start


def next_shot(camera):
    wait_for(lambda: camera.feed.fresh)
    return camera.shoot(None)


def test_cameras_take_turns_with_a_slow_reader_and_one_that_fails_is_named_at_the_end(tmp_path):
    path = write_video(tmp_path / "a.mp4", [Image.new("RGB", (32, 32))] * 200, rate=100)
    settings = {name: Camera(str(path), 1000) for name in "abc"}
    settings["outside"] = Camera(str(path), 1000, {"far": (0, 0, 99, 99)})
    turns = []

    with (
        closing(take_shots(Config(settings), {}, [], Event())) as shots,
        pytest.raises(ValueError, match=r"without answers for outside$"),
    ):
        for camera, _ in shots:
            turns.append(camera.name)
            wait_for(lambda: camera.feed.fresh or camera.feed.ended)  # noqa: B023

    counts = [turns.count(name) for name in "abc"]
    assert min(counts) > max(counts) / 2


@pytest.mark.parametrize("max_age", [0, 20])
def test_a_camera_is_calm_only_while_its_regions_may_be_skipped(tmp_path, watched, max_age):
    camera, calm = watched(tmp_path, state=StateSettings(max_age=max_age), fixed=False), []
    for level in 50, 50, 200, 200:
        save(grey(level), tmp_path / "latest.png")
        next_shot(camera)
        camera.answered()
        calm.append(camera.feed.is_calm)

    assert calm[1:] == ([True, False, True] if max_age else [False] * 3)


def test_two_channels_of_one_recorder_have_a_frame_size_each():
    def boxes(channel, size):
        source = f"rtsp://recorder.example/cam?channel={channel}&key=secret"
        return place_regions(
            f"channel-{channel}", Camera(source, regions={"door": (0, 0, 50, 50)}), size
        )

    assert boxes(1, (640, 480)) == boxes(2, (1280, 960))


def test_unchanged_regions_keep_their_frame_size_at_a_new_address_and_under_a_new_name():
    def boxes(name, host, size):
        camera = Camera(f"rtsp://{host}.example/main", regions={"door": (0, 0, 60, 50)})
        return place_regions(name, camera, size)

    assert boxes("gate", "old", (640, 480)) == {"door": (0, 0, 60, 50)}
    assert boxes("gate", "new", (1280, 960)) == {"door": (0, 0, 120, 100)}
    assert boxes("north-gate", "new", (1280, 960)) == {"door": (0, 0, 120, 100)}


def test_editing_one_region_after_a_change_of_resolution_does_not_shift_the_others():
    def boxes(frame, size=None, **regions):
        camera = Camera("rtsp://yard.example/main", size=size, regions=regions)
        return place_regions("yard", camera, frame)

    door, bay, wider_bay = (0, 0, 60, 50), (60, 0, 90, 50), (60, 0, 100, 50)
    boxes((640, 480), door=door, bay=wider_bay)
    assert boxes((640, 480), door=door, bay=bay)["door"] == door
    assert boxes((1280, 960), door=door, bay=bay)["door"] == (0, 0, 120, 100)

    with pytest.raises(Unreadable, match=r"size = \[640, 480\]"):
        boxes((1280, 960), door=door, bay=(120, 0, 200, 100))
    assert boxes((1280, 960), gate=door) == {"gate": (0, 0, 120, 100)}
    assert boxes((1280, 960), (640, 480), door=door, bay=(60, 0, 95, 50))["door"][2] == 120
    assert boxes((1280, 960), door=(0, 0, 120, 100), bay=(120, 0, 200, 100))["door"][2] == 120


@pytest.mark.parametrize("regions", [{}, {"bay": (8, 8, 40, 40)}])
def test_a_ref_never_leads_to_a_later_picture_of_the_same_name(tmp_path, watched, regions):
    camera, folder, refs = watched(tmp_path, regions=regions), PictureFolder(tmp_path), []
    for level in 50, 200:
        save(grey(level), tmp_path / "latest.png")
        shot = next_shot(camera)
        refs += shot.refs.values()

    assert folder.read("gate", refs[0]) is None
    assert [folder.read("gate", refs[1]).tobytes()] == [x.tobytes() for x in shot.crops.values()]


def test_regions_follow_the_resolution_across_a_restart_and_stop_at_another_shape(
    tmp_path, watched
):
    def show(camera, size):
        picture = grey(50, size)
        picture.paste((200,) * 3, (size[0] // 2, 0, *size))
        save(picture, folder / "latest.png")
        return next_shot(camera)

    (folder := tmp_path / "frames").mkdir()
    regions = {"bay": (34, 2, 62, 46)}
    camera = watched(folder, regions=regions)
    for size in (64, 48), (128, 96), (32, 24):
        assert np.min(show(camera, size).crops["bay"]) == 200

    assert show(camera, (128, 72)) is None
    camera.check()
    assert "128 x 72, and its regions were drawn on another shape" in camera.report.cause
    save(picture := grey(9, (640, 480)), folder / "latest.png")
    for size, box in (None, (340, 20, 620, 460)), ((320, 240), (68, 4, 124, 92)):
        crop = next_shot(watched(folder, regions=regions, size=size)).crops["bay"]
        assert np.array_equal(crop, picture.crop(box))
