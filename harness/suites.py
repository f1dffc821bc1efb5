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
}
# Run only when asked for by name, and no constant was chosen on it.
HELD_OUT = {"objects": Suite("msrc_voc", _each(0, 1))}
ALL_SUITES = SUITES | HELD_OUT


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
