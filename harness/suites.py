"""The public data sets, and the orders that their rows arrive in. The manual gives their origin."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from streamda.arrays import Indices, Matrix

SCARCE_CLASSES = 0.3  # the share of classes that "few" keeps and that "rare" thins out
RARITY = 1 / 20


class Suite(NamedTuple):
    folder: str  # with a file for each domain: a camera, a person or a collection of pictures
    sources: tuple[tuple[int, ...], ...]  # for each fleet, its source's files, by their order
    recorded: bool = False  # whether rows are stored in the order in which they really arrived
    unit_length: bool = True  # whether to scale each row, as image vectors usually are


class Domain(NamedTuple):
    name: str
    features: Matrix
    labels: Indices


def _first(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def _each(*places: int) -> tuple[tuple[int, ...], ...]:
    return tuple((place,) for place in places)


SUITES = {
    "parking": Suite("cnrpark_dinov2", _each(9, 10), recorded=True),
    "activity": Suite("activity_hapt", (_first(1), _first(5)), recorded=True, unit_length=False),
    "gesture": Suite("gesture_myo", (_first(1), _first(4)), recorded=True, unit_length=False),
    "robot": Suite("outdoor_objects", _each(0, 1), recorded=True, unit_length=False),
    "sensor": Suite("gas_drift", _each(0), recorded=True, unit_length=False),
    "faces": Suite("pie_pixels", _each(0, 1)),
    "pacs": Suite("pacs_dinov2", _each(0, 1, 2, 3)),
    "office31": Suite("office31_resnet50", _each(0, 1, 2)),
    "surf": Suite("office_caltech10_surf", _each(0, 1, 2, 3)),
    "digits": Suite("mnist_usps", _each(0, 1)),
    "meters": Suite("meters_recorded", _each(9), recorded=True),
    "signs": Suite("signs_light", _each(3), recorded=True),
    "sports": Suite("sports_dsads", (_first(1), _first(3)), recorded=True, unit_length=False),
    "wifi": Suite("wifi_uji", _each(1), recorded=True, unit_length=False),
    "more_meters": Suite("meters_shuffled", _each(10)),
    "belgium": Suite("signs_country", _each(2)),
    "corrupt": Suite("caltech_corrupt", _each(0)),
    "lighting": Suite("yaleb_light", _each(0)),
    "action": Suite("action_nucla", _each(0, 1, 2), unit_length=False),
    "office10": Suite("office10_googlenet", _each(0, 2)),
    "coil": Suite("coil20", _each(0, 1)),
}
# The learned method trains on this one too, but it is in no fold and in no reported figure.
ALL_SUITES = SUITES | {"objects": Suite("msrc_voc", _each(0, 1))}

# A suite is scored with weights that were trained without its whole fold, since the suites of a
# fold share pictures or are of one kind.
FOLDS = (
    ("activity", "coil", "faces", "lighting", "parking", "sports", "wifi"),
    ("corrupt", "digits", "gesture", "meters", "more_meters", "pacs", "robot"),
    ("action", "belgium", "office10", "office31", "sensor", "signs", "surf"),
)


@cache
def domains(data: Path, suite: str) -> list[Domain]:
    """A suite's files in the order of their names, with labels from 0."""
    folder, unit_length = ALL_SUITES[suite].folder, ALL_SUITES[suite].unit_length
    return [_load(path, unit_length) for path in sorted((data / folder).iterdir())]


def _load(path: Path, unit_length: bool) -> Domain:
    if path.suffix == ".mat":
        saved = loadmat(path)
        features, labels = saved["fts"].astype(np.float32), saved["labels"][:, 0] - 1
    else:
        with np.load(path) as saved:
            features, labels = saved["features"].astype(np.float32), saved["labels"]
    if unit_length:
        features /= np.linalg.norm(features, axis=1, keepdims=True)
    return Domain(path.stem, features, labels.astype(int))


def row_order(labels: Indices, order: str, rng: np.random.Generator) -> Indices:
    """Which rows a stream holds, in the order in which they arrive."""
    if order == "recorded":
        return np.arange(len(labels))
    shuffled, classes = rng.permutation(len(labels)), rng.permutation(np.unique(labels))
    if order == "shuffled":
        return shuffled
    chosen = np.isin(labels[shuffled], classes[: max(round(len(classes) * SCARCE_CLASSES), 1)])
    if order == "few":
        return shuffled[chosen]
    if order == "rare":
        return shuffled[(rng.random(len(labels)) < RARITY) | ~chosen]
    raise ValueError(f"there is no order called {order!r}")
