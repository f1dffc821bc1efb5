"""What the open setting costs a camera without new classes, and how well it finds new ones."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, fleets, probabilities, recall
from harness.suites import SUITES
from streamda import SourceModel
from streamda.arrays import Indices, Matrix

KNOWN = 0.65  # the share of the classes that the source keeps, where cameras have new ones


def outputs(fleet: Fleet, model: SourceModel, setting: str, rows: Matrix) -> Indices:
    return probabilities(fleet.adapter(model, setting=setting), rows).argmax(1)


def costs(fleet: Fleet, seed: int) -> Iterator[float]:
    """Each camera's accuracy in the closed setting, less that in the open one."""
    model = fleet.fit()
    for _, rows, labels in fleet.cameras("natural", seed):
        closed, opened = (outputs(fleet, model, each, rows) for each in ("closed", "open"))
        yield accuracy(closed, labels) - accuracy(opened, labels)


def harmonic_scores(fleet: Fleet, seed: int) -> Iterator[tuple[float, float, float]]:
    """Each camera's HOS, its mean recall of known classes, and its recall of "unknown"."""
    features, labels, groups = fleet.source()
    classes = round(KNOWN * (labels.max() + 1))
    kept = labels < classes
    model = SourceModel.fit(features[kept], labels[kept], groups=groups[kept])
    for _, rows, truth in fleet.cameras("natural", seed):
        found, new = outputs(fleet, model, "open", rows), truth >= classes
        known, unknown = recall(found[~new], truth[~new]), 100 * np.mean(found[new] == classes)
        yield 2 * known * unknown / (known + unknown), known, unknown


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy.open_setting", description=__doc__
    )
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="*", choices=SUITES, default=list(SUITES))
    parser.add_argument("--new-classes", nargs="*", choices=SUITES, default=["office31", "pacs"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    def each_camera(measure, suite: str) -> list:
        return [x for fleet in fleets(options.data, suite) for x in measure(fleet, options.seed)]

    found = {suite: each_camera(costs, suite) for suite in options.suites}
    table = {suite: (np.mean(each), max(each)) for suite, each in found.items()}
    if table:
        means, worst = zip(*table.values(), strict=True)
        table["all"] = np.mean(means), max(worst)
        rows = ([suite, *(f"{x:.1f}" for x in each)] for suite, each in table.items())
        print_table(["no new classes", "mean cost", "worst camera"], rows)
    table = {x: np.mean(each_camera(harmonic_scores, x), axis=0) for x in options.new_classes}
    rows = ([suite, *(f"{x:.1f}" for x in each)] for suite, each in table.items())
    print_table(["new classes", "HOS", "known recall", "unknown recall"], rows)


if __name__ == "__main__":
    main()
