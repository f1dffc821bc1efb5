"""What a few labels gain. They come after half of each stream, and the other half is scored."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.processes import over_fleets
from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, answers, fleets
from harness.suites import ALL_SUITES, SUITES, Domain
from streamda import SourceModel
from streamda.adaptation.labels import review


class Way(NamedTuple):
    name: str
    wrong: float = 0.0  # the share of labels that name another class
    random_every: int = review.RANDOM_EVERY


WAYS = (
    Way("chosen"),
    Way("chosen, a tenth wrong", wrong=0.1),
    Way("random", random_every=1),
)


class Result(NamedTuple):
    """One stream's second half, in percent. Gains are over the same adapter without labels."""

    suite: str
    way: str
    labels: int
    unlabelled: float
    gain: float
    covered: float | None  # 100 if the interval holds the accuracy over all of the first half
    width: float | None  # of the interval


def results(fleet: Fleet, seed: int, ways: tuple[Way, ...], budgets: list[int]) -> list[Result]:
    model, cameras = fleet.fit(), fleet.cameras("natural", seed)
    rng = np.random.default_rng([seed, fleet.number])
    return [
        found
        for camera in cameras
        for found in _play(fleet, model, camera, rng, product(ways, budgets))
    ]


def _play(
    fleet: Fleet,
    model: SourceModel,
    camera: Domain,
    rng: np.random.Generator,
    trials: Iterable[tuple[Way, int]],
) -> Iterator[Result]:
    (first, second), (told, hidden) = (np.array_split(each, 2) for each in camera[1:])
    plain = fleet.adapter(model).partial_fit(first)
    half_way, truth = plain.state(), accuracy(plain.predict(first), told) / 100
    unlabelled = accuracy(answers(plain, second), hidden)

    for way, budget in trials:
        adapter = fleet.adapter(model)
        adapter.restore(half_way)
        with patch.object(review, "RANDOM_EVERY", way.random_every):
            given = {item.ref: told[int(item.ref)] for item in adapter.review(budget)}
        for ref in rng.permutation(list(given))[: int(way.wrong * len(given) + rng.random())]:
            given[ref] = rng.choice(model.classes[model.classes != given[ref]])
        adapter.label(given)
        low, high = adapter.status().accuracy_low, adapter.status().accuracy_high
        interval = (
            (None, None) if low is None else (100 * (low <= truth <= high), 100 * (high - low))
        )
        gain = accuracy(answers(adapter, second), hidden) - unlabelled
        yield Result(fleet.suite, way.name, budget, unlabelled, gain, *interval)


def values(found: Iterable[Result], field: str, way: str, labels: int) -> dict[str, list[float]]:
    """Each suite's streams."""
    suites = defaultdict(list)
    for result in found:
        if (result.way, result.labels) == (way, labels) and getattr(result, field) is not None:
            suites[result.suite].append(getattr(result, field))
    return suites


def mean(suites: dict[str, list[float]]) -> float:
    return float(np.mean([np.mean(each) for each in suites.values()]))


def print_report(found: list[Result], ways: tuple[Way, ...], budgets: list[int]) -> None:
    for labels in budgets:
        columns = {way.name: values(found, "gain", way.name, labels) for way in ways}
        unlabelled = values(found, "unlabelled", "chosen", labels)
        rows = [
            [suite, f"{np.mean(scores):.1f}"]
            + [
                f"{np.mean(each[suite]):+.1f} ({min(each[suite]):+.1f})"
                for each in columns.values()
            ]
            for suite, scores in unlabelled.items()
        ]
        gains = columns.values()
        rows.append(["mean", f"{mean(unlabelled):.1f}", *(f"{mean(each):+.1f}" for each in gains)])
        for loss in (1, 5):
            losers = [np.sum(np.concatenate([*each.values()]) < -loss) for each in gains]
            rows.append([f"streams that lose over {loss}", "", *losers])
        for field, words in ("covered", "the interval covers, %"), ("width", "its width"):
            means = [mean(values(found, field, way.name, labels)) for way in ways]
            rows.append([words, "", *(f"{each:.0f}" for each in means)])
        print_table([f"{labels} labels", "no labels", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.labels", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="+", choices=ALL_SUITES, default=list(SUITES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    parser.add_argument("--labels", nargs="+", type=int, default=[20], help="a camera")
    parser.add_argument("--all-ways", action="store_true", help="also wrong and random labels")
    options = parser.parse_args()

    ways = WAYS if options.all_ways else WAYS[:1]
    job = partial(results, seed=options.seed, ways=ways, budgets=options.labels)
    found = over_fleets(job, fleets(options.data, *options.suites), options.jobs)
    print_report(found, ways, options.labels)


if __name__ == "__main__":
    main()
