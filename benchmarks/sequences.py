"""Plays random sequences of labels, decisions, rollouts, moves and kills against a dictionary.

python -m benchmarks.sequences --local 950 --real 50
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from harness.daemon_pairs import KINDS
from harness.sequences import run

AT_A_TIME = 25  # sequences for one pair of state folders


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", type=int, default=950, help="sequences in this process")
    parser.add_argument("--real", type=int, default=50, help="sequences on real daemons")
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    first = options.first_seed
    for kind, daemon in KINDS.items():
        seeds, taken = range(first, first := first + getattr(options, kind)), Counter()
        for start in range(0, len(seeds), AT_A_TIME):
            with tempfile.TemporaryDirectory() as folder:
                taken += run(daemon, Path(folder), seeds[start : start + AT_A_TIME])
        print(f"{len(seeds)} {kind} sequences passed, of {taken.total():,} steps: {dict(taken)}")


if __name__ == "__main__":
    main()
