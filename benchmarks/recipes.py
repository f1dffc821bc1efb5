"""What the recipes in examples/ gain on the signs suite, whose rows come in tracks of one sign."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from examples.class_mix import with_class_mix
from examples.tracks import Tracks
from harness.fleets import accuracy, fleets, probabilities
from harness.suites import SUITES

HEADER = ["last frames", "pooled", "gain", "all frames", "pooled", "with the class mix"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, lines = parser.parse_args().data, {}
    threadpool_limits(1)
    (fleet,) = fleets(data, "signs")
    model = fleet.fit()
    for name, rows, labels in fleet.cameras():
        with np.load(data / SUITES["signs"].folder / f"{name}.npz") as saved:
            tracks = saved["tracks"][: len(rows)]
        is_last = np.append(tracks[1:] != tracks[:-1], True)
        alone = probabilities(adapter := fleet.adapter(model), rows)
        pooled = Tracks().update(tracks, alone)  # each row is pooled with earlier ones only
        mixed = with_class_mix(alone, adapter.classes, Counter(labels.tolist()))
        answers = [np.array(adapter.classes)[each.argmax(1)] for each in (alone, pooled, mixed)]
        before, after = (accuracy(each[is_last], labels[is_last]) for each in answers[:2])
        lines[name] = [before, after, after - before, *(accuracy(x, labels) for x in answers)]
    lines["mean"] = np.mean(list(lines.values()), axis=0)
    print_table(["camera", *HEADER], ([k, *map("{:.1f}".format, x)] for k, x in lines.items()))


if __name__ == "__main__":
    main()
