"""What cameras gain from a source model that was refitted on their peers, and what it costs."""

import argparse
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import ortho_group
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.fleets import Fleet, accuracy, answers, fleets
from harness.suites import SUITES, Domain
from harness.synthetic import Camera, World
from streamda import SourceModel
from streamda.adaptation.examples import MOST_EXAMPLES, Examples
from streamda.model.scores import spread
from streamda.records.classes import ClassList
from streamda.refitting.fit import head_of
from streamda.refitting.fleet import judged_refit
from streamda.refitting.pool import pooled, quota

LARGE, LABELS, REFITS = 8, 20, 5
ADVERSARY = 0.3  # its weight; of 0.1, 0.3 and 1, none was best everywhere
ALL = -1  # as a number of labels: every row is sent with its own

Cameras = Sequence[int]
Measure = Callable[[Fleet, Cameras, Cameras], Sequence[float]]  # from the peers and the new cameras

source = cache(Fleet.fit)


@cache
def cameras(fleet: Fleet) -> list[Domain]:
    return list(fleet.cameras())


def splits(fleet: Fleet) -> Iterator[tuple[Cameras, Cameras]]:
    """Each camera is new once: to the other half of a large fleet, or the rest of a small one."""
    numbers = np.arange(len(cameras(fleet)))
    turns = 2 if len(numbers) >= LARGE else len(numbers)
    for turn in range(turns):
        yield tuple(numbers[numbers % turns != turn]), tuple(numbers[numbers % turns == turn])


def taught_by(fleet: Fleet, model: SourceModel, camera: Domain, labels: int) -> Examples:
    """Return a camera's examples after it has played its stream and got so many chosen labels."""
    adapter = fleet.adapter(model)
    adapter.partial_fit(camera.features, camera.labels if labels == ALL else None)
    if labels > 0:
        adapter.label({item.ref: camera.labels[int(item.ref)] for item in adapter.review(labels)})
    return adapter.examples(model, MOST_EXAMPLES)


@cache
def peer(fleet: Fleet, model: SourceModel, number: int, labels: int) -> Examples:
    return taught_by(fleet, model, cameras(fleet)[number], labels)


@cache
def refitted(fleet: Fleet, model: SourceModel, peers: Cameras, labels: int) -> SourceModel:
    return judged_refit(model, {str(n): peer(fleet, model, n, labels) for n in peers}).model


@cache
def adapted(fleet: Fleet, model: SourceModel, new: Cameras) -> float:
    """The mean accuracy of cameras that adapt without labels, from their first row on."""
    played = (cameras(fleet)[number] for number in new)
    return fmean(accuracy(answers(fleet.adapter(model), c.features), c.labels) for c in played)


def gains(fleet: Fleet, peers: Cameras, new: Cameras, counts: Sequence[int]) -> list[float]:
    before = adapted(fleet, source(fleet), new)
    models = (refitted(fleet, source(fleet), peers, labels) for labels in counts)
    return [before, *(adapted(fleet, model, new) - before for model in models)]


def repeats(fleet: Fleet, peers: Cameras, new: Cameras) -> Iterator[float]:
    """The peers play their streams again from each model, and their labels are chosen afresh."""
    for labels in 0, LABELS:
        last = first = refitted(fleet, source(fleet), peers, labels)
        for _ in range(REFITS - 1):
            last = refitted(fleet, last, peers, labels)
        yield adapted(fleet, last, new) - adapted(fleet, first, new)


def faults(fleet: Fleet, peers: Cameras, new: Cameras) -> Iterator[float]:
    """The first peer is at fault. It is compared with a refit on the others alone."""
    model, bad, rng = source(fleet), cameras(fleet)[peers[0]], np.random.default_rng(0)
    sound = {str(number): peer(fleet, model, number, LABELS) for number in peers[1:]}
    shuffled = bad._replace(labels=rng.permutation(bad.labels))
    rotation = ortho_group.rvs(model.width, random_state=rng)
    rotated = bad._replace(features=bad.features @ rotation)
    permuted = bad._replace(features=rng.permutation(bad.features, axis=1))
    without = refitted(fleet, model, peers[1:], LABELS)
    for camera, labels in (
        (shuffled, LABELS),
        (shuffled, ALL),
        (rotated, LABELS),
        (permuted, LABELS),
    ):
        found = judged_refit(model, sound | {"bad": taught_by(fleet, model, camera, labels)}).model
        if found.fingerprint == without.fingerprint:  # The same model need not be played again.
            found = without
        yield adapted(fleet, found, new) - adapted(fleet, without, new)


def rivals(fleet: Fleet, peers: Cameras, new: Cameras, labels: int) -> Iterator[float]:
    """Points over adapting from the old model. A linear network takes the pooled head's place."""
    from benchmarks.refit_dann import as_head, network, standardised

    old, played = source(fleet), [cameras(fleet)[number] for number in new]
    pool = pooled(
        old, [peer(fleet, old, n, labels) for n in peers], ClassList(old.classes.tolist())
    )
    model, before = refitted(fleet, old, peers, labels), adapted(fleet, old, new)
    units = head_of(model)
    yield adapted(fleet, model, new) - before
    for adversary in 0, ADVERSARY:
        head = as_head(network(pool, units, adversary, linear=True), units)
        head = head.sharpened(spread(units.logits(pool.rows)) / spread(head.logits(pool.rows)))
        yield adapted(fleet, replace(model, **head._asdict()), new) - before
    yield np.mean([accuracy(model.predict(c.features), c.labels) for c in played]) - before
    for adversary in 0, ADVERSARY:
        hidden = network(pool, units, adversary, linear=False)
        said = (hidden(standardised(c.features, units)).argmax(1).numpy() for c in played)
        yield np.mean([accuracy(x, c.labels) for x, c in zip(said, played, strict=True)]) - before


RIVALS = (
    *("pooled fit, adapted", "linear network, adapted", "linear DANN, adapted"),
    *("pooled fit", "network", "DANN"),
)


def report(chosen: list[Fleet], title: str, names: Sequence[str], measure: Measure) -> None:
    """A column for each suite, in which each split of each fleet counts the same."""
    found: dict[str, list[list[float]]] = {}
    for fleet in chosen:
        found.setdefault(fleet.suite, []).extend([*measure(fleet, *x)] for x in splits(fleet))
    means = np.array([np.mean(each, 0) for each in found.values()])
    columns = np.c_[means.T, means.mean(0), np.concatenate([*found.values()]).min(0)]
    lines = ([name, *map("{:z.1f}".format, x)] for name, x in zip(names, columns, strict=True))
    print_table([title, *found, "mean", "worst split"], lines)


def cost(streams: int = 1000, width: int = 768) -> None:
    """Fitting and judging, once every camera has given its whole quota of rows and of labels."""
    world, n, examples = World(width, classes=30, separation=6.0), quota(streams), {}
    model = SourceModel.fit(*world.draw(2048, np.random.default_rng(0)))
    for camera in (Camera(world, number, seed=0) for number in range(streams)):
        rows, labels = camera.rows(2 * n)
        said = [*labels[:n].tolist(), *model.predict(rows[n:]).tolist()]
        examples[camera.name] = Examples(rows, said, n, health=None)
    start, used = time.monotonic(), time.process_time()
    learned = judged_refit(model, examples).cameras
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    figures = learned, time.monotonic() - start, time.process_time() - used, peak
    print_table(["cameras", "seconds", "CPU-seconds", "peak MB"], [[*map(round, figures)]])


def main() -> None:
    parts = "gain", "small", "repeats", "faults", "dann", "cost"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    options = parser.parse_args()
    if "cost" in options.parts:  # first, so that the peak memory is its own
        with threadpool_limits(1):
            cost()
    every = fleets(options.data, *options.suites)
    large = [fleet for fleet in every if len(cameras(fleet)) >= LARGE]
    small = [fleet for fleet in every if 1 < len(cameras(fleet)) < LARGE]
    labelled = "no labels", f"{LABELS} labels a peer"
    gained = "old model, adapted", *labelled
    wrong = f"{LABELS} shuffled labels", "all labels shuffled", "rotated", "columns shuffled"
    tables = [
        (
            "gain",
            large,
            "large fleets",
            [*gained, "all labels"],
            partial(gains, counts=(0, LABELS, ALL)),
        ),
        ("repeats", large, f"refit {REFITS} less refit 1", labelled, repeats),
        ("faults", large, "one more peer", wrong, faults),
        ("small", small, "small fleets", gained, partial(gains, counts=(0, LABELS))),
        ("dann", large, labelled[0], RIVALS, partial(rivals, labels=0)),
        ("dann", large, labelled[1], RIVALS, partial(rivals, labels=LABELS)),
    ]
    with threadpool_limits(1):
        for part, chosen, *table in tables:
            if part in options.parts and chosen:
                report(chosen, *table)


if __name__ == "__main__":
    main()
