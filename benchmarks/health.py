"""How well each figure that needs no labels ranks the cameras of a fleet by their accuracy."""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, answers, fleets
from harness.suites import SUITES

FIGURES = "health", "confidence", "tdas"
FEWEST_CAMERAS = 3


def correlations(fleet: Fleet) -> np.ndarray:
    """Spearman's, between each figure at a stream's last row and the accuracy over all its rows."""
    model, table = fleet.fit(), []
    for camera in fleet.cameras():
        adapter = fleet.adapter(model)
        right = accuracy(answers(adapter, camera.features), camera.labels)
        table.append([right, *(getattr(adapter.status(), name) or 0 for name in FIGURES)])
    return spearmanr(table).statistic[0, 1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, found = parser.parse_args().data, {}
    with threadpool_limits(1):
        for suite in SUITES:
            large = [f for f in fleets(data, suite) if len(list(f.cameras())) >= FEWEST_CAMERAS]
            if large:
                found[suite] = np.mean([correlations(fleet) for fleet in large], axis=0)
    found["mean"] = np.mean(list(found.values()), axis=0)
    lines = zip(FIGURES, np.transpose(list(found.values())), strict=True)
    print_table(["", *found], ([f"`{name}`", *map("{:.2f}".format, line)] for name, line in lines))


if __name__ == "__main__":
    main()
