"""Three daemons share a fleet of cameras, and one is killed or hangs in the middle of the run.

    python -m benchmarks.failover

Every camera has its own client and thread, and predicts at a steady rate. The other daemons'
streams are undisturbed if each stays on its home and ends with all of its rows, once each.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.tables import print_table
from harness.failover import FAULTS, ROWS, run
from harness.synthetic import World
from streamda import SourceModel


def summary(fault, cameras):
    for orphan, whose in ((True, "its streams"), (False, "the others")):
        group = [camera for camera in cameras if camera.orphan == orphan]
        waits = 1000 * np.concatenate([camera.waits for camera in group])
        yield (
            fault,
            whose,
            f"{len(waits):,}",
            sum(camera.lost for camera in group),
            f"{sum(camera.rows_elsewhere > 0 for camera in group)} of {len(group)}",
            f"{np.median(waits):.1f}",
            f"{waits.max():,.0f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cameras-each", type=int, default=10)
    parser.add_argument("--messages", type=int, default=100)
    parser.add_argument("--interval", type=float, default=0.1, help="seconds between messages")
    parser.add_argument("--timeout", type=float, default=2.0)
    load = vars(parser.parse_args())

    world = World(width=384)
    with tempfile.TemporaryDirectory() as folder:
        model_path = Path(folder, "source.sda")
        SourceModel.fit(*world.draw(2000, np.random.default_rng(0))).save(model_path)
        runs = {fault: run(model_path, world, fault, **load) for fault in FAULTS}
    header = "one daemon", "streams", "requests", "unanswered", "moved", "median ms", "longest ms"
    print_table(header, (row for each in runs.items() for row in summary(*each)))
    others = [camera for cameras in runs.values() for camera in cameras if not camera.orphan]
    whole = sum(camera.rows_home == 2 * ROWS * load["messages"] for camera in others)
    print(f"{whole} of the other daemons' {len(others)} streams hold every row, once.")


if __name__ == "__main__":
    main()
