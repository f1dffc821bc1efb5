"""The CPU time that watching for drift takes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.drift.detectors import DETECTORS, Stream, changes
from benchmarks.tables import print_table
from harness.scenes import LARGE_BLOCK
from streamda import SourceModel
from streamda.monitoring.divergence import measure


def cost(_: Path, width: int = 768, rows: int = 16_384) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows)
    features = rng.normal(size=(10, width))[labels] / 4 + rng.normal(size=(rows, width))
    model = SourceModel.fit(features[:2000], labels[:2000])
    stream = Stream.of(model, features, LARGE_BLOCK)
    window, basis = stream.rows[-128:], np.ascontiguousarray(model.axes[:, :64])
    jobs = {
        "feed checks and drift, a row": (partial(changes, stream), rows),
        "ADWIN on the distance, a row": (partial(DETECTORS["ADWIN, distance"], stream), rows),
        "divergence, d = 64, a call": (
            partial(measure, model, window, window, basis, np.full(10, 0.1)),
            1,
        ),
    }

    def seconds(job: Callable[[], object]) -> float:
        started = process_time()
        job()
        return process_time() - started

    print_table(
        [f"at width {width}", "µs"],
        (
            [name, f"{1e6 * np.median([seconds(job) for _ in range(9)]) / units:,.1f}"]
            for name, (job, units) in jobs.items()
        ),
    )
