"""A folder of pictures or a video as a recording, with the labels that its folders give."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from streamda.files.labels import Label, name_labels, read_labels, read_labels_file
from streamda.files.reader import Layout
from streamda.files.recording import Recording
from streamda.files.table import Table, blaming, fold, listing
from streamda.jobs import Advance
from streamda.model.source import even_sample
from streamda.pictures import folders, raw, stills
from streamda.pictures.backbone.loading import Choice
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.cameras_file import read_cameras
from streamda.pictures.embedding import Sampling, as_text, embed_files
from streamda.pictures.endings import is_picture, stream_name
from streamda.pictures.regions import in_shares
from streamda.pictures.video import Video

MEASURED_FILES, MEASURED_FRAMES = 256, 64  # at most, for a range; the frames are each video's


def sampling_for(path: Path, rate: float | None, cameras_file: Path | None) -> Sampling:
    """With a cameras' file, the regions and the rate are those of the camera of that name."""
    if not cameras_file:
        return Sampling(rate)
    cameras, name = read_cameras(cameras_file), stream_name(path)
    if name not in cameras and len(cameras) > 1:
        raise ValueError(f"{cameras_file} has no camera {name!r}; name {path} as its camera")
    camera = cameras.get(name) or next(iter(cameras.values()))
    regions = camera.regions
    if camera.size:  # Shares follow the scene at any resolution.
        regions = {region: in_shares(box, camera.size) for region, box in regions.items()}
    return Sampling(rate or camera.rate, regions or None)


def with_range(choice: Choice, paths: Sequence[Path]) -> Choice:
    """The choice with the range of the raw frames in these folders and videos, if it has none."""
    if choice.range:
        return choice
    files = [path for path in paths if not path.is_dir()]
    files += [path / file for path in paths for file in sorted(folders.contents(path).files)]
    if files:
        _, parents = np.unique([str(file.parent) for file in files], return_inverse=True)
        files = [files[number] for number in even_sample(parents, MEASURED_FILES)]
    return replace(choice, range=raw.measure(x for file in files for x in _raw_frames(file)))


def _raw_frames(file: Path) -> Iterator[Image.Image]:
    with suppress(stills.Unreadable):  # It is named when it is embedded.
        if not is_picture(file):
            video = Video(file)
            for _, frame in islice(video, 0, None, 1 + video.expected_frames() // MEASURED_FRAMES):
                if not raw.is_raw(picture := frame.picture):
                    return
                yield picture
        elif stills.holds_raw(file):
            yield stills.read_picture(file)


def read_pictures(
    path: Path,
    backbone: Backbone,
    sampling: Sampling,
    layout: Layout,
    classes: Sequence[Label] | None = None,
    report: Advance = lambda step, total: None,
) -> Recording:
    """`layout.labels` is a file of labels, or how deep the class folders lie: 1 for CLASS/a.jpg.

    By default, they are the folders that have the names of a model's `classes`.
    """
    folder, files, notes = path.parent, [Path(path.name)], []
    origin = f"backbone: {backbone.extractor}"
    if path.is_dir():
        folder, (files, others, closed) = path, folders.contents(path)
        notes += [f"skipped {error.filename}: {error.strerror}" for error in closed]
        if not files:
            advice = notes[0] if notes else "give feature files by name"
            raise ValueError(f"{path} holds no pictures or videos; {advice}")
        if others:
            notes.append(f"left out what is no picture or video: {listing(sorted(others))}")
    labels, labels_file = layout.labels, _labels_file(path, layout.labels)
    named = layout.classes.split(",") if layout.classes else []
    if classes is not None and named:
        classes = [*classes, *range(len(named) + 1)]  # which may count from 0 or from 1
    depth = 0 if labels_file else int(labels) if labels else _class_depth(path, files, classes)
    if path.is_dir():
        files, order = folders.in_order_taken(path, files, depth)
        origin += f"; order: by {order}"

    found = embed_files(folder, files, backbone, sampling, report)
    if not found.refs:
        raise ValueError(f"{path} has nothing that can be read; {found.skipped[0]}")
    notes += [f"skipped {cause}" for cause in found.skipped]
    if found.reused:
        origin += f"; rows from the cache: {found.reused:,}"

    if labels_file:
        names = read_labels_file(labels_file, len(found.refs))
        origin += f"; labels: '{labels_file}'"
        if len(names) != len(found.refs):
            raise ValueError(
                f"{labels_file} has {len(names):,} labels, but the video gave {len(found.refs):,} "
                "rows: one for each region of each frame that --rate takes"
            )
    else:
        with blaming(path):
            names = read_labels(np.array([_folder_at(depth, f) for f in found.files]), Table({}))
        if not depth and any(len(file.parts) > 1 for file in files):
            notes.append("its subfolders are not taken as classes, so it has no labels")
    with blaming(path):
        names, numbered = name_labels(names, named, 0) if named else (names, None)
    above = [as_text(path.joinpath(*file.parts[:-1][: depth - 1])) for file in found.files]
    if classes is not None and depth > 1 and len(groups := sorted(set(above))) > 1:
        notes.append(f"played {listing(groups)} as one stream; if they are cameras, name each")
    return Recording(
        path=path,
        features=found.features,
        labels=names,
        numbered_labels=numbered,
        refs=found.refs,
        files=[folder / file for file in found.files],
        groups=above if depth > 1 else None,
        extractor=str(backbone.extractor),
        origin=origin,
        notes=notes,
    )


def _labels_file(path: Path, given: str | None) -> Path | None:
    if given is None:
        beside = () if path.is_dir() else (".labels.txt", ".labels.csv")
        return next(filter(Path.is_file, map(path.with_suffix, beside)), None)
    if given.isdecimal():
        return None
    if path.is_dir() or not Path(given).is_file():
        raise ValueError(
            f"{path}: --labels takes a file for a video, and for a folder how deep its class "
            f"folders lie, such as 1; not {given}"
        )
    return Path(given)


def _class_depth(path: Path, files: list[Path], classes: Sequence[Label] | None) -> int:
    if classes is not None:
        known = {fold(str(name)) for name in classes}
        depths = Counter(
            depth
            for file in files
            for depth, name in enumerate(file.parts[:-1], 1)
            if fold(name) in known
        )
        return max(depths, key=depths.__getitem__, default=0)
    inner = defaultdict(set)
    for file in files:
        inner[_folder_at(2, file)].add(_folder_at(1, file))
    if shared := sorted(name for name, outer in inner.items() if name and len(outer) > 1):
        raise ValueError(
            f"{path}: its classes may be the folders {listing(sorted(inner[shared[0]]))}, or "
            f"those within them, {listing(shared)}; say which with --labels 1 or --labels 2, or "
            "--labels 0 for neither"
        )
    return int(any(len(file.parts) > 1 for file in files))


def _folder_at(depth: int, file: Path) -> str:
    return as_text(file.parts[depth - 1]) if 0 < depth < len(file.parts) else ""
