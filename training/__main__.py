"""Trains the default method's network and fits the calibration: for the package, and for each fold.

The calibration must see how the network does on suites that are new to it. So each suite's streams
are played with the weights that were trained without its fold.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import safetensors.torch
import torch
from threadpoolctl import threadpool_limits

from harness.fleets import HELD_OUT, held_out
from harness.suites import ALL_SUITES, FOLDS, SUITES
from streamda.adaptation.calibration import CALIBRATION, TRAINED
from streamda.adaptation.methods.learned import WEIGHTS
from training.calibrating import calibrate
from training.episodes import Episode, episodes
from training.fitting import train
from training.outcomes import Outcome, of_fleets, of_sites
from training.sites import real_site, simulated_site

# The terms of the first two forbid commercial use, and the others may be for research only.
NOT_SHIPPED = ("activity", "sensor", "objects", "coil", "lighting", "faces")
SITES, PLAYED_SITES = 70, 16  # of each suite, for the network and for the calibration
SIMULATED = 5  # suites' worth of simulated sites
# Steps, and the price of harm. The first cycle learns to adapt, and the second to be careful.
# The result is the mean of their weights, which does better on new suites than either.
CYCLES = ((3000, 1.0), (4000, 2.5))


def train_network(options: argparse.Namespace, folder: Path, left_out: tuple[str, ...]) -> None:
    found: list[Episode] = []
    for number, suite in enumerate([*ALL_SUITES, *["simulated"] * SIMULATED]):
        rng = np.random.default_rng([1, number])
        wanted = suite in (*options.suites, "simulated") and suite not in left_out
        for _ in range(wanted * scaled(options, SITES)):
            is_real = suite in ALL_SUITES
            site = real_site(options.data, suite, rng) if is_real else simulated_site(rng)
            found += episodes(site, rng) if site else []
    print(f"{folder.name}: {len(found):,} episodes, without {', '.join(left_out)}", flush=True)
    ends = [{}]
    for seed, (steps, price) in enumerate(CYCLES):
        ends.append(train(found, scaled(options, steps), price, seed, ends[-1]))
    means = {name: sum(end[name] for end in ends[1:]) / len(CYCLES) for name in ends[-1]}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(means, folder / WEIGHTS.name)


def play(options: argparse.Namespace, number: int, suite: str) -> list[Outcome]:
    if suite not in (*options.suites, "simulated"):
        return []
    stand_in = suite if suite in SUITES else FOLDS[number % len(FOLDS)][0]
    weights = held_out(stand_in, options.held_out) / WEIGHTS.name
    rng, sites = np.random.default_rng([2, number]), scaled(options, PLAYED_SITES)
    found = list(of_fleets(options.data, suite, weights)) if suite in SUITES else []
    return [*found, *of_sites(options.data, suite, weights, sites, rng)]


def scaled(options: argparse.Namespace, count: int) -> int:
    return max(round(options.effort * count), 1)


def one_thread() -> None:
    threadpool_limits(1)
    torch.set_num_threads(1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--output", type=Path, default=TRAINED, help="the folder for what ships")
    parser.add_argument("--held-out", type=Path, default=HELD_OUT, help="the one for the folds")
    parser.add_argument("--calibrate-only", action="store_true", help="keep the networks")
    parser.add_argument("--suites", nargs="*", choices=ALL_SUITES, default=list(ALL_SUITES))
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on sites and steps")
    parser.add_argument("--jobs", type=int, default=2, help="processes, of up to 3 GB each")
    options = parser.parse_args()
    one_thread()

    left_out = {options.output: NOT_SHIPPED}
    left_out |= {held_out(fold[0], options.held_out): fold for fold in FOLDS}
    suites = [*SUITES, *["simulated"] * (SIMULATED + 1)]
    with ProcessPoolExecutor(options.jobs, initializer=one_thread) as pool:
        if not options.calibrate_only:
            list(pool.map(partial(train_network, options), left_out, left_out.values()))
        played = pool.map(partial(play, options), range(len(suites)), suites)
        outcomes = list(chain.from_iterable(played))
    for folder, without in left_out.items():
        calibration = calibrate([each for each in outcomes if each.suite not in without])
        text = msgspec.json.format(msgspec.json.encode(calibration))
        (folder / CALIBRATION.name).write_bytes(text + b"\n")


if __name__ == "__main__":
    main()
