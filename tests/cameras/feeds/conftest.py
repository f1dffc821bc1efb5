"""A fixture that starts feeds, and stops them afterwards."""

from threading import Event

import pytest

from streamda.cameras.feeds import feed as feed_module
from streamda.cameras.feeds import open_feed
from streamda.pictures.cameras_file import Camera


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
