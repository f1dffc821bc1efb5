"""Embeds pictures and videos, with one row for each region of each frame."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

from streamda.dann.job import Pixels
from streamda.files.recording import Recording
from streamda.jobs import Advance
from streamda.pictures.backbone.network import BATCH, Backbone, cores
from streamda.pictures.cache import Cache, key_of
from streamda.pictures.endings import is_picture, is_video
from streamda.pictures.regions import WHOLE_FRAME, Regions, crop, fragment
from streamda.pictures.stills import Unreadable, read_picture
from streamda.pictures.video import Video


class Sampling(NamedTuple):
    """Which parts of a picture or a video become rows."""

    rate: float | None = None  # of a video's frames, a second; None for all
    regions: Regions | None = None

    def crops(self, path: Path, backbone: Backbone) -> Iterator[tuple[str, Image.Image]]:
        """Yield a file's crops, each with its time and its region as a media fragment has them."""
        regions, steps = self.regions or WHOLE_FRAME, backbone.extractor.preprocessing
        places = [[fragment(box)] for box in regions.values()] if self.regions else [[]]
        video = Video(path, self.rate)
        frames: Iterable[tuple[list[str], Image.Image]]
        if is_picture(path):  # A JPEG that is decoded at twice the input's size shows no loss.
            least_side = None if self.regions else int(2 * max(steps.size) / steps.centre)
            frames = [([], read_picture(path, least_side))]
        else:
            frames = (([f"t={seconds:.3f}"], shown.picture) for seconds, shown in video)
        for time, frame in frames:
            for place, part in zip(places, crop(frame, regions), strict=True):
                yield "&".join(time + place), part
        if video.damaged:
            raise Unreadable(f"{video.damaged:,} damaged frames; the others are kept")


class _FileRows(msgspec.Struct):
    """What one file gives, as the cache keeps it."""

    fragments: list[str] = []
    vectors: bytes = b""
    trouble: str | None = None


def embed_files(
    folder: Path,
    files: list[Path],
    backbone: Backbone,
    sampling: Sampling,
    report: Advance = lambda *progress: None,
) -> Recording:
    """Return the files' rows, as yet without labels. The notes name the files that were skipped."""
    videos = (Video(folder / file, sampling.rate) for file in filter(is_video, files))
    frames = len(files) + sum(video.expected_frames() - 1 for video in videos)
    boxes = list((sampling.regions or WHOLE_FRAME).values())
    report(0, total := frames * len(boxes))
    recipe = str(backbone.extractor), sampling.rate, sampling.regions and boxes
    vectors, refs, paths, notes, reused = bytearray(), [], [], [], 0
    step = math.ceil(2 * BATCH * cores() * len(files) / total)  # files that fill two batches
    with closing(Cache()) as cache, ThreadPoolExecutor(cores()) as pool:
        for start in range(0, len(files), step):
            part = [folder / file for file in files[start : start + step]]
            keys = dict(zip(part, pool.map(partial(_key, recipe), part), strict=True))
            stored = {path: entry for path in part if (entry := cache.get(keys[path]))}
            missing = [path for path in part if path not in stored]
            new = _embed(missing, backbone, sampling, pool, cache, report)
            for path in part:
                rows = new.get(path) or msgspec.msgpack.decode(stored[path], type=_FileRows)
                if path in stored:
                    reused += len(rows.fragments)
                    report(len(rows.fragments))
                elif rows.vectors:
                    cache.put(keys[path], msgspec.msgpack.encode(rows))
                name = as_text(path.relative_to(folder))
                vectors += rows.vectors
                refs += [f"{name}#{each}" if each else name for each in rows.fragments]
                paths += [path] * len(rows.fragments)
                notes += [f"skipped {name}: {rows.trouble}"] if rows.trouble else []
    if not refs:
        raise ValueError(f"nothing can be read in {folder.absolute()}; {notes[0]}")
    origin = f"backbone: {backbone.extractor}"
    origin += f", on {backbone.provider}" if backbone.provider != "CPU" else ""
    origin += f"; rows from the cache: {reused:,}" if reused else ""
    features = np.frombuffer(vectors, np.float32).reshape(-1, backbone.width)
    read = Recording(folder, features, [None] * len(refs), refs, files=paths)
    return replace(read, origin=origin, notes=notes, extractor=str(backbone.extractor))


def as_text(path: str | Path) -> str:
    """Return a path as valid Unicode, which a ref or a label must be, but a file name need not."""
    return Path(path).as_posix().encode(errors="replace").decode()


def _key(recipe: object, path: Path) -> bytes:
    """Make a file's key in the cache from its content, so that moving the file costs nothing."""
    with suppress(OSError), path.open("rb") as file:  # The cause is named when it is decoded.
        return key_of(hashlib.file_digest(file, "sha256").digest(), recipe)
    return os.urandom(16)


def _embed(
    paths: list[Path],
    backbone: Backbone,
    sampling: Sampling,
    pool: Executor,
    cache: Cache,
    report: Advance,
) -> dict[Path, _FileRows]:
    """Decode the pictures side by side. Decode a video bit by bit, while the backbone runs."""
    found = {path: _FileRows() for path in paths}

    def resized(path: Path) -> Iterator[Pixels]:
        try:
            for place, picture in sampling.crops(path, backbone):
                found[path].fragments.append(place)
                yield backbone.resize(picture)
        except Unreadable as error:
            found[path].trouble = str(error)

    decoded = pool.map(lambda x: list(resized(x)) if is_picture(x) else resized(x), paths)
    # A video takes long, so its batches are cached too, and a run that was cut short goes on.
    kept = cache if any(map(is_video, paths)) else None
    vectors = BytesIO(b"".join(_run(chain.from_iterable(decoded), backbone, pool, kept, report)))
    for rows in found.values():
        rows.vectors = vectors.read(len(rows.fragments) * backbone.width * 4)
    return found


def _run(
    pixels: Iterator[Pixels],
    backbone: Backbone,
    pool: Executor,
    cache: Cache | None,
    report: Advance,
) -> Iterator[bytes]:
    """Yield each batch's float32 vectors. The next batch is decoded while the backbone runs."""
    batch = list(islice(pixels, BATCH * cores()))
    while batch:
        digest = hashlib.sha256(np.stack(batch).data).digest() if cache else b""
        key = key_of(digest, str(backbone.extractor))
        vectors = (cache and cache.get(key)) or b""
        running = None if vectors else pool.submit(backbone.embed, batch)
        report(len(batch))
        batch = list(islice(pixels, BATCH * cores()))
        if running:
            vectors = running.result().tobytes()
            if cache:
                cache.put(key, vectors)
        yield vectors
