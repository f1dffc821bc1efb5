"""A thread for each camera that keeps its newest good frame at hand, and nothing older."""

import math
import time
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from streamda.cameras.feeds.feed import Feed
from streamda.cameras.feeds.folder import FolderFeed
from streamda.cameras.feeds.frame import Frame
from streamda.cameras.feeds.stream import StreamFeed
from streamda.pictures.cameras_file import Camera
from streamda.pictures.stills import Unreadable

__all__ = ["Feed", "Frame", "first_frame", "open_feed"]


def open_feed(camera: Camera, news: Event) -> Feed:
    """Start a camera's thread. `news` is set whenever the feed has something to say."""
    return (FolderFeed if _is_folder(camera) else StreamFeed)(camera, news).start()


def first_frame(camera: Camera) -> Frame:
    """Try a source once. Return a frame without regions, or raise `Unreadable` with the cause.

    A folder gives its newest picture, however old that is.
    """
    news, deadline = Event(), time.monotonic() + camera.timeout
    timeout = math.inf if _is_folder(camera) else camera.timeout
    feed = open_feed(replace(camera, regions={}, timeout=timeout), news)
    try:
        while True:
            news.clear()
            is_over = feed.trouble or feed.ended or time.monotonic() > deadline
            if (feed.fresh or is_over) and (frame := feed.take()):
                return frame
            if is_over:
                raise Unreadable(feed.trouble or "it has no picture that can be read")
            news.wait(0.1)
    finally:
        feed.stop()


def _is_folder(camera: Camera) -> bool:
    return not camera.is_address and Path(camera.source).is_dir()
