"""Cameras that give one picture for each request."""

import time
from email.utils import formatdate
from itertools import count

import pytest

from harness.cameras import jpeg, web_camera
from harness.daemons import wait_for
from streamda.cameras.feeds import first_frame
from streamda.pictures.cameras_file import Camera
from tests.cameras.feeds.sources import grey, level_of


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
