"""What near-copies cost: each row of a stream once, and as a message of 20 noisy copies."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from harness.fleets import accuracy, answers, answers_with_copies, fleets
from harness.suites import SUITES


def scores(data: Path, suite: str, seeds: list[int]) -> list[list[float]]:
    found = []
    for fleet in fleets(data, suite):
        model = fleet.fit()
        for _, rows, labels in fleet.cameras():
            once = answers(fleet.adapter(model), rows)
            for rng in map(np.random.default_rng, seeds):
                copied = answers_with_copies(fleet.adapter(model), rows, rng)
                found.append([accuracy(x, labels) for x in (model.predict(rows), once, copied)])
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy.copies", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument(
        "--suites", nargs="+", choices=SUITES, default=["parking", "meters", "signs"]
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1], help="of the noise")
    options = parser.parse_args()
    means = {x: np.mean(scores(options.data, x, options.seeds), axis=0) for x in options.suites}
    rows = ([suite, *(f"{each:.1f}" for each in found)] for suite, found in means.items())
    print_table(["suite", "source model", "each row once", "20 near-copies"], rows)


if __name__ == "__main__":
    main()
