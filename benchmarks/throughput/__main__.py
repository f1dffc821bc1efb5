"""streamda's speed and memory beside its peers', through real sockets. It takes about 15 minutes.

python -m benchmarks.throughput [race] [disturbance] [fleet] [--plot FILE]
"""

import argparse
import os
import resource
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.throughput import disturbance, fleet, race
from benchmarks.throughput.plot import plot

PARTS = ("race", "disturbance", "fleet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"of {', '.join(PARTS)}")
    parser.add_argument("--widths", type=int, nargs="+", default=[384, 768, 2048], help="to race")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 100, 1000], help="to race")
    parser.add_argument("--servers", nargs="+", default=race.SERVERS, choices=race.SERVERS)
    parser.add_argument("--fleet", type=int, default=1000, help="cameras in the larger fleet")
    parser.add_argument("--seconds", type=float, default=2, help="the unit of every measurement")
    parser.add_argument("--plot", type=Path, help="draw the race into this picture")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}; choose from {', '.join(PARTS)}")

    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL")})
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    threadpool_limits(1)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    if "race" in options.parts:
        results = race.run(options.widths, options.streams, options.servers, options.seconds)
        if options.plot:
            plot(results, options.plot)
    if "disturbance" in options.parts:
        disturbance.run(options.seconds)
    if "fleet" in options.parts:
        fleet.run(options.fleet, options.seconds)


if __name__ == "__main__":
    main()
