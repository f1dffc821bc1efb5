"""Pictures in memory for training: a bounded sample of the rows of folders and videos."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamda.arrays import Indices
from streamda.dann.job import Pixels
from streamda.files.labels import Label
from streamda.files.reader import Layout
from streamda.files.recording import Recording
from streamda.model.source import SourceModel, even_sample
from streamda.pictures.backbone.network import Backbone, cores
from streamda.pictures.embedding import Sampling
from streamda.pictures.recordings import read_pictures, sampling_for
from streamda.pictures.stills import Unreadable
from streamda.records.classes import ClassList

SAMPLE_PICTURES, SAMPLE_BYTES = 4096, 250_000_000  # at most, of the source and of the cameras


class Pictures(NamedTuple):
    """Pictures at a backbone's input size, in order of time for each camera."""

    pixels: Pixels
    labels: list[Label]  # None for no label
    cameras: list[str]


class Row(NamedTuple):
    """One row of a recording, with what it takes to read its picture again."""

    file: Path
    place: int  # among the file's rows: each region of each frame
    sampling: Sampling
    label: Label
    camera: str


def rows_of(recording: Recording, labels: Iterable[Label], sampling: Sampling) -> list[Row]:
    rows: list[Row] = []
    cameras = recording.groups or [str(recording.path)] * len(recording.labels)
    for file, label, camera in zip(recording.files or [], labels, cameras, strict=True):
        place = rows[-1].place + 1 if rows and rows[-1].file == file else 0
        rows.append(Row(file, place, sampling, label, camera))
    return rows


def room_for(backbone: Backbone) -> int:
    width, height = backbone.extractor.preprocessing.size
    return min(SAMPLE_PICTURES, SAMPLE_BYTES // (3 * width * height))


def read_sample(rows: Sequence[Row], backbone: Backbone) -> Pictures:
    """Read as many rows as there is room for, evenly over the classes, or else the cameras."""
    kinds = numbered([row.camera if row.label is None else row.label for row in rows])
    chosen = [rows[number] for number in np.sort(even_sample(kinds, room_for(backbone)))]
    return Pictures(read(chosen, backbone), [r.label for r in chosen], [r.camera for r in chosen])


def read(rows: Sequence[Row], backbone: Backbone) -> Pixels:
    width, height = backbone.extractor.preprocessing.size
    pixels = np.zeros((len(rows), height, width, 3), np.uint8)
    wanted: dict[Path, list[int]] = defaultdict(list)
    for number, row in enumerate(rows):
        wanted[row.file].append(number)

    def fill(file: Path) -> None:
        numbers, places = np.array(wanted[file]), np.array([rows[n].place for n in wanted[file]])
        try:
            crops = rows[numbers[0]].sampling.crops(file, backbone)
            for place, (_, picture) in enumerate(islice(crops, places.max() + 1)):
                if place in places:
                    pixels[numbers[places == place]] = backbone.resize(picture)
        except Unreadable as error:
            raise ValueError(f"{file} changed while it was being read: {error}") from None

    with ThreadPoolExecutor(cores()) as decoders:
        list(decoders.map(fill, wanted))
    return pixels


def source_classes(model: SourceModel, classes: ClassList) -> set[Label]:
    """Return the classes that the first model was fitted on. A refit may have added others."""
    labels = model.sample_labels if model.first_labels is None else model.first_labels
    return {classes.for_model(classes.outputs[label]) for label in np.unique(labels)}


def source_pictures(
    model: SourceModel, classes: ClassList, start: Backbone, folders: Sequence[Path] = ()
) -> Pictures:
    """Read the pictures that a model was fitted on, from where they were or else from `folders`.

    Their folders keep the names that the classes had then.
    """
    record = model.pictures
    assert record, "`starting_backbone` refuses such a model"
    layout = Layout(labels=record.labels, classes=record.classes)
    rows = []
    for path in folders or map(Path, record.folders):
        if not path.exists():
            raise ValueError(
                "training the next backbone needs the labelled pictures that the source model was "
                f"fitted on, and {path} is not on this machine; copy them there, or name the "
                "folders that now hold them"
            )
        sampling = sampling_for(path, record.rate, Path(record.regions) if record.regions else None)
        recording = read_pictures(path, start, sampling, layout)
        for note in recording.notes:
            logging.getLogger("streamda.pictures").warning("%s: %s", path, note)
        labels = recording.labels_as(classes.every_name)
        present = (None if label is None else classes.for_model(label) for label in labels)
        rows += rows_of(recording, present, sampling)
    if lacking := source_classes(model, classes) - {row.label for row in rows}:
        name = min(map(str, lacking))
        raise ValueError(f"the source's folders hold no picture of the class {name}")
    return read_sample([row for row in rows if row.label is not None], start)


def numbered(values: Sequence[Label]) -> Indices:
    """Return each value's place among the sorted distinct values."""
    return np.unique(np.array(values), return_inverse=True)[1]
