"""Trains the learned method's weights: those that ship, and with --folds one set for each fold."""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits

from harness.fleets import held_out_weights
from harness.suites import ALL_SUITES, FOLDS
from streamda.adaptation.methods.learned import WEIGHTS
from training.episodes import Episode, episodes
from training.fitting import train
from training.sites import real_site, simulated_site

# The terms of the first two forbid commercial use, and the others may be for research only.
NOT_SHIPPED = ("activity", "sensor", "objects", "coil", "lighting", "faces")
SITES = 70  # of each suite
SIMULATED = 5  # suites' worth of simulated sites
# Steps, and the price of harm. The first cycle learns to adapt, and the second to be careful.
# The result is the mean of their weights, which does better on new suites than either.
CYCLES = ((3000, 1.0), (4000, 2.5))


def gather(data: Path, suites: list[str], sites: int) -> list[Episode]:
    found: list[Episode] = []
    for number, suite in enumerate([*ALL_SUITES, *["simulated"] * SIMULATED]):
        rng = np.random.default_rng([1, number])
        for _ in range(sites if suite in (*suites, "simulated") else 0):
            site = simulated_site(rng) if suite == "simulated" else real_site(data, suite, rng)
            found += episodes(site, rng) if site else []
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="for the weights that ship")
    parser.add_argument("--folds", action="store_true", help="also those that benchmarks score")
    parser.add_argument("--suites", nargs="*", choices=ALL_SUITES, default=list(ALL_SUITES))
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on sites and steps")
    options = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)

    left_out = {options.output: NOT_SHIPPED}
    if options.folds:
        left_out |= {held_out_weights(fold[0]): fold for fold in FOLDS}
    needed = [x for x in options.suites if any(x not in each for each in left_out.values())]
    every = gather(options.data, needed, max(round(options.effort * SITES), 1))
    for path, suites in left_out.items():
        path.parent.mkdir(exist_ok=True)
        chosen, ends = [each for each in every if each.suite not in suites], [{}]
        print(f"{path.name}: {len(chosen):,} episodes, without {', '.join(suites)}", flush=True)
        for seed, (steps, price) in enumerate(CYCLES):
            ends.append(train(chosen, max(round(options.effort * steps), 1), price, seed, ends[-1]))
        means = {name: sum(end[name] for end in ends[1:]) / len(CYCLES) for name in ends[-1]}
        safetensors.torch.save_file(means, path)


if __name__ == "__main__":
    main()
