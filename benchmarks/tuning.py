"""What tuning every 256 rows adds under the guard, part by part, beside skada's DANN.

Each message is answered before it is learned from, and the second half of a stream is scored.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.scoring import TUNE_EVERY
from benchmarks.tables import print_table
from benchmarks.tuning_peer import skada_predictions
from harness.fleets import ORDERS, Fleet, accuracy, fleets, recall
from harness.suites import ALL_SUITES, SUITES
from streamda import Adapter, SourceModel
from streamda.adaptation.settings import Setting
from streamda.arrays import Indices, Matrix
from streamda.dann.job import Job, TuningSettings
from streamda.dann.trainer import run
from streamda.replay.playback import PlaybackSettings, play

DEFAULT = TuningSettings()
TUNINGS = {
    "tuned": DEFAULT,
    "adversary": replace(DEFAULT, adversarial=0),
    "rounds": replace(DEFAULT, rounds=1, steps=DEFAULT.rounds * DEFAULT.steps),
}
PARTS = ("adversary", "rounds", "skada")
KNOWN = 0.6  # the share of classes that a partial stream has, and that an open one's source has


class Case(NamedTuple):
    order: str = "natural"
    setting: Setting = "closed"
    label_every: int | None = None  # rows


CASES = {order: Case(order) for order in ORDERS} | {
    "partial": Case(setting="partial"),
    "open": Case(setting="open"),
    "labels": Case(label_every=32),
}


class Scores(NamedTuple):
    """Of one stream, in percent."""

    halves: dict[str, float]  # each method's, on the second half
    gain: float  # tuned against the source model, on all rows


def hos(predicted: Indices, labels: Indices) -> float:
    """The harmonic mean of the known classes' mean recall and the recall of "unknown"."""
    *known, unknown = (np.mean(predicted[labels == label] == label) for label in np.unique(labels))
    return float(200 * np.mean(known) * unknown / (np.mean(known) + unknown))


@cache
def fitted(fleet: Fleet, *, is_open: bool) -> tuple[SourceModel, int]:
    """The source model, and the number of classes that `KNOWN` comes to."""
    features, labels, groups = fleet.source()
    known = round(KNOWN * (labels.max() + 1))
    kept = labels < known if is_open else slice(None)
    return SourceModel.fit(features[kept], labels[kept], groups=groups[kept]), known


def streams(fleet: Fleet, case: str, seed: int) -> Iterator[tuple[SourceModel, Matrix, Indices]]:
    """With labels as the numbers of outputs."""
    order, setting, _ = CASES[case]
    model, known = fitted(fleet, is_open=setting == "open")
    for _, rows, truth in fleet.cameras(order, seed):
        kept = truth < known if setting == "partial" else slice(None)
        yield model, rows[kept], np.searchsorted(model.classes, truth[kept])


def score(fleet: Fleet, case: str, seed: int, parts: Sequence[str]) -> Iterator[Scores]:
    order, setting, every = CASES[case]
    measure = hos if setting == "open" else recall if order == "rare" else accuracy
    untuned = PlaybackSettings(replace(fleet.settings, setting=setting))
    for model, rows, labels in streams(fleet, case, seed):
        half, told = len(rows) // 2, np.full(len(rows), None)
        if every:
            told[::every] = model.classes[labels[::every]]
        answers = {
            "source": Adapter(model, setting=setting).predict_proba(rows).argmax(1),
            "untuned": play(model, rows, untuned, feedback=list(told)).adapted,
        }
        for name in TUNINGS.keys() & {"tuned", *parts}:
            tuned = replace(untuned, tuning=TUNINGS[name], tune_every=TUNE_EVERY)
            answers[name] = play(model, rows, tuned, feedback=list(told)).adapted
        halves = {name: measure(each[half:], labels[half:]) for name, each in answers.items()}
        if "skada" in parts:
            predicted = skada_predictions(model, rows[:half], rows[half:])
            halves["skada"] = measure(predicted, labels[half:])
        yield Scores(halves, measure(answers["tuned"], labels) - measure(answers["source"], labels))


def cells(suites: Sequence[list[Scores]], parts: Sequence[str]) -> Iterator[object]:
    """A row of the table, in which each suite counts the same."""

    def halves(name: str) -> list[np.ndarray]:
        return [np.array([each.halves[name] for each in suite]) for suite in suites]

    yield sum(map(len, suites))
    for name in ("source", "untuned", "tuned"):
        yield f"{np.mean([np.nanmean(each) for each in halves(name)]):.1f}"
    for name in ("untuned", *parts):
        leads = [a - b for a, b in zip(halves("tuned"), halves(name), strict=True)]
        variance = sum(np.nanvar(each, ddof=1) / len(each) for each in leads) / len(leads) ** 2
        yield f"{np.mean([np.nanmean(each) for each in leads]):+.1f} ± {np.sqrt(variance):.1f}"
    gains = [np.array([each.gain for each in suite]) for suite in suites]
    everyone = np.concatenate(gains)
    yield f"{min(map(np.nanmean, gains)):+.1f} / {np.nanmin(everyone):+.1f} / {sum(everyone < -5)}"


def print_cost(fleet: Fleet) -> None:
    model, rows, _ = next(streams(fleet, "natural", 0))
    given = Adapter(model).partial_fit(rows).tuning_input()
    assert given is not None
    start = time.process_time()
    network = run(Job(given))
    print(
        f"One tuning at width {model.width:,}, with torch loaded: "
        f"{time.process_time() - start:.1f} CPU-seconds, for {len(network) / 1e3:,.0f} kB."
    )


def print_case(data: Path, suites: list[str], case: str, seed: int, parts: list[str]) -> None:
    found: dict[str, list[Scores]] = defaultdict(list)

    def rows() -> Iterator[list[object]]:
        for suite in suites:
            for fleet in fleets(data, suite):
                found[suite] += score(fleet, case, seed, parts)
            yield [suite, *cells([found[suite]], parts)]
        yield ["all", *cells(list(found.values()), parts)]

    leads = ["gain", *(f"over {p}" if p == "skada" else f"from the {p}" for p in parts)]
    harm = "against the source model: worst suite / worst stream / streams that lose over 5"
    print_table([case, "streams", "source", "untuned", "tuned", *leads, harm], rows())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="+", choices=ALL_SUITES, default=list(SUITES))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=ORDERS)
    parser.add_argument("--seed", type=int, default=0, help="of the streams' order")
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=PARTS[:2], help="to compare in the first case"
    )
    options = parser.parse_args()
    for number, case in enumerate(options.cases):
        parts = [] if number else options.parts
        print_case(options.data, options.suites, case, options.seed, parts)
    widest = max(fleets(options.data, *options.suites), key=lambda each: each.source()[0].shape[1])
    print_cost(widest)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
