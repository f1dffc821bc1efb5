"""False alarms and catches of the drift detector, beside plain ADWIN and a detector that sleeps."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.drift import catches, quiet
from benchmarks.drift.cost import cost

TABLES = (
    *(quiet.healthy_feeds, quiet.false_alarms, quiet.recorded, quiet.runs, quiet.returns),
    *(catches.swings_and_splices, catches.swaps, catches.parked_cars, catches.slow_drift),
    *(catches.steps, catches.sizes, cost),
)


def main() -> None:
    tables = {table.__name__: table for table in TABLES}
    parser = argparse.ArgumentParser("python -m benchmarks.drift", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.only:
            print(f"{name}\n")
            tables[name](options.data)


if __name__ == "__main__":
    main()
