"""Each camera's regions on one of its frames, for a person to check."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from threading import Event

from streamda.cameras.feeds import SILENCE_SECONDS, open_feed
from streamda.files.outputs import private
from streamda.pictures.cameras_file import Camera
from streamda.pictures.names import slug
from streamda.pictures.regions import crop, draw
from streamda.pictures.stills import Unreadable


def draw_regions(cameras: Mapping[str, Camera], folder: Path) -> Iterator[tuple[str, bool]]:
    """Writes a picture for each camera. Yields a line about it, and whether all is well."""
    folder.mkdir(parents=True, exist_ok=True)
    news = Event()
    feeds = {name: open_feed(camera, news) for name, camera in cameras.items()}
    deadline = time.monotonic() + 2 * SILENCE_SECONDS
    while feeds:
        news.wait(0.2)
        news.clear()
        for name, feed in list(feeds.items()):
            over = feed.trouble or feed.ended or time.monotonic() > deadline
            frame = feed.take()
            if not (frame or over):
                continue
            feeds.pop(name).stop()
            if not frame:
                yield f"{name}: no frame, since {feed.trouble or 'none came'}", False
                continue
            path, regions = folder / f"{slug(name)}.regions.jpg", cameras[name].regions
            draw(frame.picture, regions).save(private(path), quality=90)
            try:
                crop(frame.picture, regions)
                yield f"{name}: {path}, {frame.picture.width} x {frame.picture.height}", True
            except Unreadable as error:
                yield f"{name}: {path}, but {error}", False
