"""From a folder of pictures, or a video, to rows in the order in which they were taken."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from streamda.arrays import Matrix
from streamda.files.recording import Recording
from streamda.jobs import Advance
from streamda.pictures.backbone.network import BATCH, Backbone, cores
from streamda.pictures.cache import Cache, key_of
from streamda.pictures.decoding import Shown
from streamda.pictures.endings import is_picture, is_video
from streamda.pictures.regions import WHOLE_FRAME, Regions, crop, fragment
from streamda.pictures.stills import Unreadable, read_picture
from streamda.pictures.video import Video

RUNNING_BATCHES = 2  # so that no core waits for the end of one

T = TypeVar("T")


class Sampling(NamedTuple):
    rate: float | None = None  # of a video's frames, a second; None for all
    regions: Regions | None = None

    def least_side(self, backbone: Backbone) -> int | None:
        """The smallest side at which to decode a JPEG. At twice the input's, no loss shows."""
        steps = backbone.extractor.preprocessing
        return None if self.regions else int(2 * max(steps.size) / steps.centre)


@dataclass
class _Frame:
    file: Path
    seconds: float | None = None
    key: bytes = b""
    vectors: Matrix | None = None  # one for each region
    resized: list[NDArray[np.uint8]] = field(default_factory=list)
    trouble: str | None = None


def embed_files(
    folder: Path,
    files: list[Path],
    backbone: Backbone,
    sampling: Sampling,
    report: Advance = lambda step, total: None,
) -> Recording:
    """The files' rows, as yet without labels. The notes name the files that were skipped.

    Threads decode a little ahead, so that the backbone never waits for a picture.
    """
    videos = filter(is_video, files)
    total = len(files) + sum(Video(folder / f, sampling.rate).expected_frames() - 1 for f in videos)
    blocks, refs, paths, notes = [np.empty((0, backbone.width), np.float32)], [], [], []
    done = reused = 0
    with (
        closing(Cache()) as cache,
        ThreadPoolExecutor(cores()) as decoders,
        ThreadPoolExecutor(RUNNING_BATCHES) as runners,
    ):
        reader = _Reader(folder, backbone, sampling, cache)
        frames = _ahead(decoders, (job for file in files for job in reader.jobs(file)), BATCH)
        batches = iter(lambda: list(islice(frames, BATCH)), [])
        for batch in _ahead(runners, (partial(reader.embed, x) for x in batches), RUNNING_BATCHES):
            for frame in batch:
                if frame.vectors is None:
                    notes.append(f"skipped {as_text(frame.file)}: {frame.trouble}")
                else:
                    blocks.append(frame.vectors)
                    reused += 0 if frame.resized else len(frame.vectors)
                    refs += _refs(frame, sampling.regions)
                    paths += [folder / frame.file] * len(frame.vectors)
            done += len(batch)
            report(len(batch), max(total, done))
    origin = f"backbone: {backbone.extractor}"
    origin += f", on {backbone.provider}" if backbone.provider != "CPU" else ""
    origin += f"; rows from the cache: {reused:,}" if reused else ""
    rows = Recording(folder, np.concatenate(blocks), [None] * len(refs), refs, files=paths)
    return replace(rows, origin=origin, notes=notes, extractor=str(backbone.extractor))


def as_text(path: str | Path) -> str:
    """A path as valid Unicode, which a ref and a label must be, but a name on disk need not."""
    return Path(path).as_posix().encode(errors="replace").decode()


def _refs(frame: _Frame, regions: Regions | None) -> list[str]:
    """A picture's path, with the time in a video and the region as a media fragment has them."""
    time = [] if frame.seconds is None else [f"t={frame.seconds:.3f}"]
    fragments = [[*time, fragment(box)] for box in regions.values()] if regions else [time]
    path = as_text(frame.file)
    return [f"{path}#{'&'.join(parts)}" if parts else path for parts in fragments]


def _ahead(pool: ThreadPoolExecutor, jobs: Iterable[Callable[[], T]], most: int) -> Iterator[T]:
    """The jobs' results in order. `pool.map` would decode a whole video into memory."""
    running: deque[Future[T]] = deque()
    for job in jobs:
        running.append(pool.submit(job))
        if len(running) > most:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


class _Reader:
    """Turns a file into jobs, each of which gives one frame: from the cache, or decoded."""

    def __init__(self, folder: Path, backbone: Backbone, sampling: Sampling, cache: Cache) -> None:
        self._folder, self._backbone, self._cache = folder, backbone, cache
        self._rate, self._regions = sampling.rate, sampling.regions or WHOLE_FRAME
        self._recipe = str(backbone.extractor), list(self._regions.values())
        self._least_side = sampling.least_side(backbone)

    def jobs(self, file: Path) -> Iterator[Callable[[], _Frame]]:
        if is_picture(file):
            yield partial(self._picture, file)
            return
        try:
            yield from self._video(file)
        except Unreadable as error:
            yield partial(_Frame, file, trouble=str(error))

    def embed(self, batch: list[_Frame]) -> list[_Frame]:
        """Give vectors to the frames that were decoded, and keep those in the cache."""
        if frames := [frame for frame in batch if frame.resized]:
            vectors = self._backbone.embed([pixels for frame in frames for pixels in frame.resized])
            for frame, rows in zip(frames, np.split(vectors, len(frames)), strict=True):
                frame.vectors = rows
                self._cache.put(frame.key, rows.tobytes())
        return batch

    def _picture(self, file: Path) -> _Frame:
        path = self._folder / file
        try:
            frame = self._known(file, _digest(path), None)
            if frame.vectors is None:
                frame.resized = self._resize(read_picture(path, self._least_side))
        except Unreadable as error:
            return _Frame(file, trouble=str(error))
        return frame

    def _video(self, file: Path) -> Iterator[Callable[[], _Frame]]:
        digest, video = _digest(self._folder / file), Video(self._folder / file, self._rate)
        index = key_of(digest, self._rate)
        times, damaged = msgspec.json.decode(self._cache.get(index) or b"[[], 0]")
        known = [self._known(file, digest, seconds) for seconds in times]
        if known and all(frame.vectors is not None for frame in known):
            yield from (partial(self._fill, frame, None) for frame in known)
        else:
            times = []
            for seconds, decoded in video:
                times.append(seconds)
                yield partial(self._fill, self._known(file, digest, seconds), decoded)
            damaged = video.damaged
            self._cache.put(index, msgspec.json.encode([times, damaged]))
        if damaged:
            raise Unreadable(f"{damaged:,} damaged frames; the others are kept")

    def _fill(self, frame: _Frame, decoded: Shown | None) -> _Frame:
        if frame.vectors is None and decoded is not None:
            frame.resized = self._resize(decoded.picture)
        return frame

    def _known(self, file: Path, digest: bytes, seconds: float | None) -> _Frame:
        frame = _Frame(file, seconds, key_of(digest, seconds, self._recipe))
        if stored := self._cache.get(frame.key):
            frame.vectors = np.frombuffer(stored, np.float32).reshape(len(self._regions), -1)
        return frame

    def _resize(self, picture: Image.Image) -> list[NDArray[np.uint8]]:
        return [self._backbone.resize(region) for region in crop(picture, self._regions)]


def _digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise Unreadable(error.strerror) from None
