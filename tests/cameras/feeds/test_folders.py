"""Cameras that save their pictures into a folder."""

import os
import time
from itertools import count

import pytest

from harness.cameras import jpeg
from harness.daemons import wait_for
from streamda.cameras.feeds import first_frame
from streamda.pictures import folders
from streamda.pictures.cameras_file import Camera
from tests.cameras.feeds.sources import grey, level_of, save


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
