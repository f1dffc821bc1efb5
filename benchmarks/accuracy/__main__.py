"""streamda beside its peers on real fleets. Each message is answered before it is learned from.

methods:
  source     the source model, which is always run
  nearest    the nearest source row
  mean       the source model, after subtracting the stream's running mean
  published  subspace alignment as published, on a sliding window
  streamda   an adapter for each camera, with weights trained without the suite's fold
  unguarded  the same without the guard
  shipped    with the weights that ship, which have seen most suites
  sa, offset the adapter's other methods
  tuned      streamda with tuning, which needs torch and is slow
"""

import argparse
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.accuracy.heads import HEADS
from benchmarks.accuracy.peers import PEERS
from benchmarks.accuracy.report import print_report
from benchmarks.accuracy.scoring import METHODS, results
from benchmarks.processes import over_fleets
from harness.fleets import ORDERS, fleets
from harness.suites import ALL_SUITES, SUITES


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.accuracy",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="+", choices=ALL_SUITES, default=list(SUITES))
    parser.add_argument("--orders", nargs="+", choices=ORDERS, default=ORDERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*PEERS, "streamda"])
    parser.add_argument("--head", choices=HEADS, help="a user's classifier as the source model")
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every stream's scores")
    options = parser.parse_args()

    job = partial(
        results,
        orders=options.orders,
        seeds=options.seeds,
        names=options.methods,
        head=options.head,
    )
    found = over_fleets(job, fleets(options.data, *options.suites), options.jobs)
    print_report(found)
    if options.json:
        options.json.write_bytes(msgspec.json.encode([result._asdict() for result in found]))


if __name__ == "__main__":
    main()
