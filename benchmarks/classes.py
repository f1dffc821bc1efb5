"""How well a refit on vectors learns a class that the source lacks, from a few labels."""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, fleets
from harness.suites import SUITES
from streamda import SourceModel
from streamda.records.classes import ClassList
from streamda.refitting.fleet import examples_of, judged_refit

PEERS, ROWS, SOURCE_ROWS = 4, 400, 1500  # at most
LABELS, ADDED_LABELS = 20, 5  # of each peer: of the old classes, and of the added one


def measure(fleet: Fleet) -> list[float] | None:
    """The class of middling size is taken out of the source. Every second camera only scores."""
    cameras, (features, labels, _) = list(fleet.cameras()), fleet.source()
    if len(cameras) < 2 or labels.max() < 2:
        return None
    sizes = np.bincount(np.concatenate([camera.labels for camera in cameras]))
    added = int(sizes.argsort()[len(sizes) // 2])
    kept = np.flatnonzero(labels != added)
    kept = kept[:: 1 + len(kept) // SOURCE_ROWS]
    old = SourceModel.fit(features[kept], labels[kept])
    changes, peers = ClassList(old.classes.tolist()).change("add", [added], 0), []
    for camera in cameras[::2][:PEERS]:
        order = np.random.default_rng(0).permutation(min(len(camera.labels), ROWS))
        is_added = camera.labels[order] == added
        told = np.r_[order[~is_added][:LABELS], order[is_added][:ADDED_LABELS]]
        peers.append(fleet.adapter(old).partial_fit(camera.features[:ROWS]))
        peers[-1].record.class_changes = changes
        peers[-1].teach(camera.features[told], camera.labels[told])
    new = judged_refit(old, examples_of(old, peers), changes).model
    rows = np.concatenate([camera.features for camera in cameras[1::2][:PEERS]])
    truth = np.concatenate([camera.labels for camera in cameras[1::2][:PEERS]])
    scored = (new, truth == added), (old, truth != added), (new, truth != added)
    return [accuracy(model.predict(rows[among]), truth[among]) for model, among in scored]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with threadpool_limits(1):
        found = {suite: x for suite in SUITES if (x := measure(fleets(data, suite)[0]))}
    found["mean"] = np.mean(list(found.values()), 0).tolist()
    header = ["data set", "added class, new", "other classes, old", "other classes, new"]
    print_table(header, ([name, *map("{:.1f}".format, x)] for name, x in found.items()))


if __name__ == "__main__":
    main()
