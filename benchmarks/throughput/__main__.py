"""streamda's speed and memory beside its peers', through real sockets. It takes about 8 minutes.

python -m benchmarks.throughput [race] [classes] [disturbance] [fleet] [--plot FILE]
"""

import argparse
import os
import resource
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.throughput import classes, disturbance, fleet, race
from benchmarks.throughput.plot import plot

PARTS = ("race", "classes", "disturbance", "fleet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"of {', '.join(PARTS)}")
    parser.add_argument("--width", type=int, default=768, help="of a row")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 100, 1000], help="to race")
    parser.add_argument("--fleet", type=int, default=5000, help="cameras in the larger fleet")
    parser.add_argument("--seconds", type=float, default=1, help="the unit of every measurement")
    parser.add_argument("--plot", type=Path, help="draw the race into this picture")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}; choose from {', '.join(PARTS)}")

    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    threadpool_limits(1)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    width, seconds = options.width, options.seconds
    if "race" in options.parts:
        results = race.run(width, options.streams, seconds)
        if options.plot:
            plot(results, options.plot)
    if "classes" in options.parts:
        classes.run(width)
    if "disturbance" in options.parts:
        disturbance.run(width, seconds)
    if "fleet" in options.parts:
        fleet.run(width, options.fleet, seconds)


if __name__ == "__main__":
    main()
