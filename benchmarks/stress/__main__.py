"""Stress a real daemon on loopback, print the figures, and exit 1 if any check fails."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.stress import keys, kills, labels, malformed, memory, restart, rollout, soak, stop
from benchmarks.stress.rig import Rig, print_checks
from harness.synthetic import World
from streamda import SourceModel

SECTIONS = {
    "kills": lambda rig, size: kills.run(rig, size.kills, size.streams),
    "label-kills": lambda rig, size: labels.run_kills(rig, size.kills, size.streams),
    "label-overload": lambda rig, size: labels.run_overload(rig, size.calls, size.streams),
    "rollout": lambda rig, size: rollout.run_under_load(rig, size.fleet, timed=not size.untimed),
    "rollout-kills": lambda rig, size: rollout.run_kills(rig, size.kills, 3 * size.streams),
    "second-model": lambda rig, size: rollout.run_second_model(rig),
    "restart": lambda rig, size: restart.run(rig, size.restarts, size.streams),
    "stop": lambda rig, size: stop.run(rig, size.fleet, size.batches),
    "stop-new": lambda rig, size: stop.run(rig, 2 * size.fleet, 0),
    "malformed": lambda rig, size: malformed.run(rig, size.messages),
    "soak": lambda rig, size: soak.run(rig, size.seconds, size.warm_up, size.streams),
    "memory": lambda rig, size: memory.run(rig),
    "keys": lambda rig, size: keys.run(rig),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.stress",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help="which to run")
    parser.add_argument("--kills", type=int, default=100, help="of each kind: how many")
    parser.add_argument("--calls", type=int, default=50, help="label-overload: how many")
    parser.add_argument("--restarts", type=int, default=5, help="restart: how many")
    parser.add_argument("--fleet", type=int, default=1000, help="stop, rollout (stop-new: 2×)")
    parser.add_argument("--untimed", action="store_true", help="rollout: do not judge its p99")
    parser.add_argument("--batches", type=int, default=50, help="stop: of 20 rows, to warm up")
    parser.add_argument("--messages", type=int, default=100_000, help="malformed: how many")
    parser.add_argument("--seconds", type=float, default=600, help="soak: its whole length")
    parser.add_argument("--warm-up", type=float, default=120, help="soak: seconds not judged")
    parser.add_argument("--streams", type=int, default=8, help="cameras")
    parser.add_argument("--width", type=int, default=384, help="values in a row")
    parser.add_argument("--seed", type=int, default=0, help="of the rows and the moments")
    size = parser.parse_args()
    if unknown := set(size.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if size.seconds < size.warm_up + 10:
        parser.error("--seconds must be at least 10 more than --warm-up")

    threadpool_limits(1)  # as in the daemon, whose arithmetic is repeated here to the last bit
    world = World(width=size.width)
    model = SourceModel.fit(*world.draw(3000, np.random.default_rng(size.seed)))
    failed = False
    for section in size.sections:
        with tempfile.TemporaryDirectory() as scratch:
            model.save(model_path := Path(scratch, "source.sda"))
            checks = SECTIONS[section](Rig(world, model_path, Path(scratch), size.seed), size)
        failed |= print_checks(section, checks)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
