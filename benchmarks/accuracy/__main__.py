"""streamda beside the frozen model and published alignment, on every kind of stream.

python -m benchmarks.accuracy DATA [--tables main labels ablations tuning]
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.ablations import ABLATIONS
from benchmarks.accuracy.scoring import Result, Variant, results
from benchmarks.tables import print_table
from harness.suites import HELD_OUT, SUITES

Row = tuple[str, str]  # a suite and an order
Table = dict[Row, Result]  # each field of a row's result holds one value a stream
Measure = Callable[[Variant], Table]

IMAGE_ROWS = [
    (name, order) for name, suite in SUITES.items() if name != "sensor" for order in suite.orders
]


def image_mean(table: Table, field: str = "adapted") -> str:
    return f"{np.mean([getattr(table[row], field).mean() for row in IMAGE_ROWS]):.1f}"


def losses(result: Result) -> np.ndarray:
    return result.frozen - result.adapted


def harmed(result: Result) -> int:
    """Streams that lose more than 5 points, and more than 3 rows."""
    return int(np.sum(losses(result) > np.maximum(5, 300 / result.rows) + 1e-9))


def cell(result: Result) -> str:
    return f"{result.adapted.mean():.1f} ({-losses(result).max():+.1f})"


def main_table(measure: Measure) -> None:
    ours, published = measure(Variant()), measure(Variant(published=True))

    def rows() -> Iterator[list[object]]:
        for row, result in ours.items():
            scores = f"{result.frozen.mean():.1f}", cell(published[row]), cell(result)
            errors = f"{result.frozen_calibration.mean():.1f}", f"{result.calibration.mean():.1f}"
            yield [*row, len(result.rows), *scores, harmed(result), *errors]
        means = image_mean(ours, "frozen"), image_mean(published), image_mean(ours)
        errors = image_mean(ours, "frozen_calibration"), image_mean(ours, "calibration")
        yield ["12 image rows", "", "", *means, "", *errors]

    models = "frozen", "published", "streamda"
    print_table(["suite", "order", "streams", *models, "harmed", "frozen ECE", "ECE"], rows())


def by_suite(table: Table) -> dict[str, float]:
    means: dict[str, list[float]] = {}
    for (suite, _), result in table.items():
        means.setdefault(suite, []).append(result.adapted.mean())
    return {suite: float(np.mean(values)) for suite, values in means.items()}


def labels_table(measure: Measure) -> None:
    without, given = (by_suite(measure(Variant(labels=labels))) for labels in (False, True))
    rows = {"no labels": without, "3 labels a class": given}
    print_table(
        ["", *without], ([name, *(f"{x:.1f}" for x in row.values())] for name, row in rows.items())
    )


def ablations_table(measure: Measure) -> None:
    def row(part: str | None) -> list[object]:
        table = measure(Variant(without=part))
        means = (f"{mean:.1f}" for mean in by_suite(table).values())
        worst = max(losses(result).max() for result in table.values())
        count = sum(map(harmed, table.values()))
        return [part or "nothing", image_mean(table), *means, f"{-worst:+.1f}", count]

    header = ["without", "12 image rows", *by_suite(measure(Variant())), "worst stream", "harmed"]
    print_table(header, map(row, [None, *ABLATIONS]))


def tuning_table(measure: Measure) -> None:
    off, on = measure(Variant()), measure(Variant(tuning=True))

    def row(name: Row) -> list[object]:
        tuned = on[name]
        gains = tuned.adapted - off[name].adapted
        changes = (f"{change:+.1f}" for change in (gains.mean(), gains.min(), gains.max()))
        return [*name, cell(tuned), *changes, tuned.tunings.sum(), tuned.promotions.sum()]

    changes = "change", "worst stream", "best stream"
    print_table(["suite", "order", "tuning on", *changes, "tunings", "promoted"], map(row, on))


TABLES = {
    "main": main_table,
    "labels": labels_table,
    "ablations": ablations_table,
    "tuning": tuning_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="orders of each shuffled stream")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    rows = [(name, order) for name, suite in (SUITES | HELD_OUT).items() for order in suite.orders]

    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:

        @cache
        def measure(variant: Variant) -> Table:
            jobs = [
                pool.submit(results, options.data, *row, options.seeds, variant) for row in rows
            ]
            return {
                row: Result(*map(np.array, zip(*job.result(), strict=True)))
                for row, job in zip(rows, jobs, strict=True)
            }

        for name in options.tables:
            TABLES[name](measure)


if __name__ == "__main__":
    main()
