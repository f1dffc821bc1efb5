"""Public data sets as camera-like streams. docs/data.md says where they come from."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat

from streamda.arrays import Indices, Matrix


class Suite(NamedTuple):
    folder: str
    orders: tuple[str, ...]
    sources: tuple[str, ...] = ()  # empty: every domain in turn


class Domain(NamedTuple):
    name: str
    features: Matrix
    labels: Indices


_UNTIMED = ("shuffled", "bursts", "few")
SUITES = {
    "surf": Suite("office_caltech10_surf", _UNTIMED),
    "office31": Suite("office31_resnet50", _UNTIMED),
    "parking": Suite(
        "cnrpark_dinov2", ("recorded", "few", "rare"), ("cameraA", "cameraB", "camera8")
    ),
    "digits": Suite("mnist_usps", _UNTIMED),
    "sensor": Suite("gas_drift", ("recorded", "shuffled", "few"), ("batch01",)),
}
# Kept out of the development of every constant, to show how the defaults carry over to new data.
HELD_OUT = {"objects": Suite("msrc_voc", _UNTIMED)}


@cache
def load(path: Path) -> Domain:
    """One domain with labels from 0. Rows of image features are scaled to unit length."""
    if path.suffix == ".mat":
        saved = loadmat(path)
        features, labels = saved["fts"].astype(np.float32), saved["labels"][:, 0].astype(int) - 1
    else:
        with np.load(path) as saved:
            features, labels = saved["features"].astype(np.float32), saved["labels"]
    if path.parent.name != SUITES["sensor"].folder:
        features = features / np.linalg.norm(features, axis=1, keepdims=True)
    return Domain(path.stem, features, labels)


def domains(data: Path, suite: str) -> list[Domain]:
    return [load(path) for path in sorted((data / (SUITES | HELD_OUT)[suite].folder).iterdir())]


def row_order(labels: Indices, order: str, rng: np.random.Generator) -> Indices:
    """Which rows a stream holds, in the order in which they arrive."""
    if order == "recorded":
        return np.arange(len(labels))
    shuffled, classes = rng.permutation(len(labels)), rng.permutation(np.unique(labels))
    if order == "shuffled":
        return shuffled
    if order == "bursts":
        halves = []
        for label in classes:
            halves += np.array_split(shuffled[labels[shuffled] == label], 2)
        return np.concatenate([halves[place] for place in rng.permutation(len(halves))])
    chosen = np.isin(labels[shuffled], classes[: max(round(len(classes) * 0.3), 1)])
    if order == "few":
        return shuffled[chosen]
    if order == "rare":
        return shuffled[(rng.random(len(labels)) < 1 / 20) | ~chosen]
    raise ValueError(f"there is no order called {order!r}")


def streams(data: Path, suite: str, order: str, seed: int = 0) -> Iterator[tuple[Domain, Domain]]:
    """Each labelled source of a suite with each other domain as its stream."""
    found, sources = domains(data, suite), (SUITES | HELD_OUT)[suite].sources
    pairs = (
        (source, target)
        for source in found
        for target in found
        if target is not source and (not sources or source.name in sources)
    )
    for place, (source, (name, features, labels)) in enumerate(pairs):
        rows = row_order(labels, order, np.random.default_rng([seed, place]))
        yield source, Domain(name, features[rows], labels[rows])


def score(predicted: Indices, labels: Indices, order: str) -> float:
    """Accuracy in percent. Where classes are rare, each class counts the same."""
    weights = 1 / np.bincount(labels)[labels] if order == "rare" else None
    return 100 * float(np.average(predicted == labels, weights=weights))
