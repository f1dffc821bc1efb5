"""What a few labels gain. They come after half of each stream, and the other half is scored."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, answers, fleets
from harness.suites import ALL_SUITES, SUITES, Domain
from streamda import Adapter, SourceModel
from streamda.adaptation.labels.choice import ChoiceParameters
from streamda.adaptation.parameters import Parameters
from streamda.tuning.runtime import OnnxNetwork

BUDGETS, HEADLINE = (5, 10, 20, 50, 100), 20


class Way(NamedTuple):
    name: str
    colour: str
    wrong: float = 0.0  # the share of labels that name another class
    parameters: Parameters = Parameters()


WAYS = (
    Way("chosen", "#0072b2"),
    Way("chosen, a tenth wrong", "#e69f00", wrong=0.1),
    Way("random", "#999999", parameters=Parameters(choice=ChoiceParameters(random_every=1))),
)


class Result(NamedTuple):
    """One stream's second half, in percent. Gains are over the same adapter without labels."""

    suite: str
    way: str
    labels: int
    unlabelled: float
    gain: float | None  # while adaptation goes on; only at the headline's budget, as it is slow
    gain_held: float  # with the model held as it was after the labels
    covered: bool | None  # whether the interval holds the accuracy over all of the first half
    width: float | None  # of the interval


def results(fleet: Fleet, seed: int) -> list[Result]:
    model, cameras = fleet.fit(), fleet.cameras("natural", seed)
    rng = np.random.default_rng([seed, fleet.number])
    return [found for camera in cameras for found in _play(fleet.suite, model, camera, rng)]


def _play(
    suite: str, model: SourceModel, camera: Domain, rng: np.random.Generator
) -> Iterator[Result]:
    (first, second), (told, hidden) = (np.array_split(each, 2) for each in camera[1:])
    plain = Adapter(model).partial_fit(first)
    half_way, truth = plain.state(), accuracy(plain.predict(first), told) / 100
    held = accuracy(plain.predict(second), hidden)
    unlabelled = accuracy(answers(plain, second), hidden)

    for way, budget in product(WAYS, BUDGETS):
        adapter = Adapter(model, parameters=way.parameters)
        adapter.restore(half_way, OnnxNetwork)
        given = {item.ref: told[int(item.ref)] for item in adapter.review(budget)}
        for ref in rng.permutation(list(given))[: int(way.wrong * len(given) + rng.random())]:
            given[ref] = rng.choice(model.classes[model.classes != given[ref]])
        adapter.label(given)
        low, high = adapter.status().accuracy_low, adapter.status().accuracy_high
        interval = (None, None) if low is None else (low <= truth <= high, 100 * (high - low))
        gain, gain_held = None, accuracy(adapter.predict(second), hidden) - held
        if budget == HEADLINE:
            gain = accuracy(answers(adapter, second), hidden) - unlabelled
        yield Result(suite, way.name, budget, unlabelled, gain, gain_held, *interval)


def values(found: Iterable[Result], field: str, way: str, labels: int) -> dict[str, list[float]]:
    """Each suite's streams."""
    suites = defaultdict(list)
    for result in found:
        if (result.way, result.labels) == (way, labels) and getattr(result, field) is not None:
            suites[result.suite].append(getattr(result, field))
    return suites


def mean(suites: dict[str, list[float]]) -> float:
    return float(np.mean([np.mean(each) for each in suites.values()]))


def print_report(found: list[Result]) -> None:
    columns = {way.name: values(found, "gain", way.name, HEADLINE) for way in WAYS}
    columns["chosen, model held"] = values(found, "gain_held", "chosen", HEADLINE)
    columns["random, model held"] = values(found, "gain_held", "random", HEADLINE)
    unlabelled = values(found, "unlabelled", "chosen", HEADLINE)
    rows = [
        [suite, f"{np.mean(scores):.1f}"]
        + [f"{np.mean(each[suite]):+.1f} ({min(each[suite]):+.1f})" for each in columns.values()]
        for suite, scores in unlabelled.items()
    ]
    means = [f"{mean(each):+.1f}" for each in columns.values()]
    rows.append(["mean", f"{mean(unlabelled):.1f}", *means])
    for loss in (1, 5):
        losers = [np.sum(np.concatenate([*each.values()]) < -loss) for each in columns.values()]
        rows.append([f"streams that lose over {loss}", "", *losers])
    print_table(["suite", "no labels", *columns], rows)

    def cell(way: Way, labels: int) -> str:
        gain, covered, width = (
            values(found, field, way.name, labels) for field in ("gain_held", "covered", "width")
        )
        return f"{mean(gain):+.1f}, {mean(covered):.0%}, {mean(width):.0f}"

    print("The gain with the model held, how often the interval covers the truth, and its width:\n")
    rows = [[labels, *(cell(way, labels) for way in WAYS)] for labels in BUDGETS]
    print_table(["labels", *(way.name for way in WAYS)], rows)


def plot(found: list[Result], path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for way in WAYS:
        gains = [mean(values(found, "gain_held", way.name, labels)) for labels in BUDGETS]
        axes.plot(BUDGETS, gains, "o-", color=way.colour, label=way.name)
    axes.set(xscale="log", xlabel="labels a camera", ylabel="points over no labels", ylim=0)
    axes.set_xticks(BUDGETS, list(map(str, BUDGETS)))
    axes.minorticks_off()
    axes.grid(axis="y", color="#dddddd")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.labels", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="+", choices=ALL_SUITES, default=list(SUITES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the gain against labels")
    options = parser.parse_args()

    job = partial(results, seed=options.seed)
    with ProcessPoolExecutor(options.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        found = list(chain.from_iterable(pool.map(job, fleets(options.data, *options.suites))))
    print_report(found)
    if options.plot:
        plot(found, options.plot)


if __name__ == "__main__":
    main()
