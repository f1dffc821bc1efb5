"""Each camera has a feed, whose thread keeps the newest good frame and nothing older."""

import math
import time
from pathlib import Path
from threading import Event, Thread

from msgspec.structs import replace

from streamda.cameras.feeds.feed import Feed
from streamda.cameras.feeds.folder import FolderFeed
from streamda.cameras.feeds.stream import StreamFeed
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Frame
from streamda.pictures.stills import Unreadable


def open_feed(camera: Camera, news: Event) -> Feed:
    """Start a camera's thread. `news` is set whenever it has a frame, fails or ends."""
    feed = (FolderFeed if _is_folder(camera) else StreamFeed)(camera, news)
    Thread(target=feed.run, daemon=True).start()
    return feed


def first_frame(camera: Camera) -> Frame:
    """Try a source once. Return a frame, or raise `Unreadable` with the cause.

    A folder gives its newest picture, however old that is.
    """
    deadline = time.monotonic() + camera.timeout
    feed = open_feed(replace(camera, timeout=math.inf) if _is_folder(camera) else camera, Event())
    try:
        while True:
            is_over = feed.trouble or feed.ended or time.monotonic() > deadline
            if (feed.fresh or is_over) and (frame := feed.take()):
                return frame
            if is_over:
                raise Unreadable(feed.trouble or "it has no picture that can be read")
            time.sleep(0.02)
    finally:
        feed.stop()


def _is_folder(camera: Camera) -> bool:
    return not camera.is_address and Path(camera.source).is_dir()
