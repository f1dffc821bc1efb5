"""Reads a folder of pictures or a video as a recording, and finds its labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

import numpy as np
from PIL import Image

from streamda.files.labels import Label, name_labels, read_labels, read_labels_file
from streamda.files.named_labels import read_named_labels
from streamda.files.reader import Layout
from streamda.files.recording import Recording
from streamda.files.table import Table, blaming, listing
from streamda.jobs import Advance
from streamda.model.source import even_sample
from streamda.pictures import folders, layouts, raw, stills
from streamda.pictures.backbone.loading import Choice
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.cameras_file import DEFAULT_RATE, read_cameras
from streamda.pictures.embedding import Sampling, as_text, embed_files
from streamda.pictures.endings import is_picture, stream_name
from streamda.pictures.regions import in_shares
from streamda.pictures.video import Video

MEASURED_FILES, MEASURED_FRAMES = 256, 64  # at most, for a range; the frames are each video's


def sampling_for(path: Path, rate: float | None, cameras_file: Path | None) -> Sampling:
    """Take an input's rate and regions from the camera of its name, if a file is given."""
    if not cameras_file:
        return Sampling(rate)
    cameras, name = read_cameras(cameras_file), stream_name(path)
    if name not in cameras and len(cameras) > 1:
        raise ValueError(f"{cameras_file} has no camera {name!r}; name {path} as its camera")
    camera = cameras.get(name) or next(iter(cameras.values()))
    regions = camera.regions
    if camera.size:  # Shares follow the scene at any resolution.
        regions = {region: in_shares(box, camera.size) for region, box in regions.items()}
    return Sampling(rate or camera.rate or DEFAULT_RATE, regions or None)


def with_range(choice: Choice, paths: Sequence[Path]) -> Choice:
    """Measure the range of the raw frames in these folders and videos, unless one is chosen."""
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
    report: Advance = lambda *progress: None,
) -> Recording:
    """Embed a folder or a video, and find its labels.

    `layout.labels` is a file of labels, or how deep the class folders lie: 1 for CLASS/a.jpg.
    By default, the class folders are those that have the names of a model's `classes`.
    """
    given, named = layout.labels, layout.class_names
    if classes is not None and named:
        classes = [*classes, *range(len(named) + 1)]  # which may count from 0 or from 1
    if given and not (given.isdecimal() or Path(given).is_file()):
        raise ValueError(f"there is no file {given}; --labels takes one, or a depth such as 1")
    embed = partial(embed_files, backbone=backbone, sampling=sampling, report=report)
    if path.is_dir():
        read = _read_folder(path, given, classes, embed)
    else:
        read = _read_video(path, given, embed)
    with blaming(path):
        names, numbered = name_labels(read.labels, named, 0) if named else (read.labels, None)
    return replace(read, path=path, labels=names, numbered_labels=numbered)


def _read_folder(
    path: Path, given: str | None, classes: Sequence[Label] | None, embed: Callable[..., Recording]
) -> Recording:
    files, others, closed = folders.contents(path)
    notes = [f"skipped {error.filename}: {error.strerror}" for error in closed]
    if not files:
        advice = notes[0] if notes else "give feature files by name"
        raise ValueError(f"{path} holds no pictures or videos; {advice}")
    depth, listed = 0, {}
    if given and given.isdecimal():
        depth = int(given)
    elif given:
        listed = read_named_labels(Path(given), files)
    elif not (listed := layouts.labels_in_tables(path, files, others)):
        depth = layouts.class_depth(path, files, classes)
    if listed:
        notes.append(f"a table gives the labels of {len(listed):,} of {len(files):,} files")
    elif not depth and any(len(file.parts) > 1 for file in files):
        notes.append("its subfolders are not taken as classes, so it has no labels")
    if others := [file for file in others if not (listed and layouts.is_table(file))]:
        notes.append(f"left out files that are not pictures or videos: {listing(sorted(others))}")

    files, order = folders.in_order_taken(path, files, depth)
    in_classes = (file for file in files if 0 < depth < len(file.parts))
    listed |= {file: as_text(file.parts[depth - 1]) for file in in_classes}
    read = embed(path, files)
    files = [file.relative_to(path) for file in read.files or ()]
    with blaming(path):
        labels = read_labels(np.array([listed.get(file, "") for file in files]), Table({}))
    # The folders above the classes are cameras, unless they are the splits of a data set.
    above = (filterfalse(layouts.is_packaging, file.parts[:-1][: depth - 1]) for file in files)
    groups = [as_text(path.joinpath(*parts)) for parts in above] if depth > 1 else None
    if classes and len(cameras := sorted(set(groups or ()))) > 1:
        notes.append(f"played {listing(cameras)} as one stream; if they are cameras, name each")
    origin, notes = f"{read.origin}; order: by {order}", [*notes, *read.notes]
    return replace(read, labels=labels, groups=groups, origin=origin, notes=notes)


def _read_video(path: Path, given: str | None, embed: Callable[..., Recording]) -> Recording:
    read = embed(path.parent, [Path(path.name)])
    beside = map(path.with_suffix, (".labels.txt", ".labels.csv"))
    places = [Path(given)] if given and not given.isdecimal() else beside  # A depth is for folders.
    if given == "0" or not (file := next(filter(Path.is_file, places), None)):
        return read
    labels = read_labels_file(file, rows := len(read.features))
    if len(labels) != rows:
        raise ValueError(
            f"{file} has {len(labels):,} labels, but the video gave {rows:,} rows: one for each "
            "region of each frame that --rate takes"
        )
    return replace(read, labels=labels, origin=f"{read.origin}; labels: '{file}'")
