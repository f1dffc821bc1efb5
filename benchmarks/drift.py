"""False alarms and catches of the drift detector, beside plain ADWIN and a detector that sleeps."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice, permutations, starmap
from pathlib import Path
from time import process_time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.typing import ArrayLike
from river.drift import ADWIN, NoDrift
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.fleets import ORDERS, fleets
from harness.scenes import AFTER, BEFORE, LARGE_BLOCK, fogged, parked, splice, swing
from harness.suites import ALL_SUITES, SUITES, Domain, domains
from streamda import SourceModel
from streamda.arrays import Matrix, Vector
from streamda.monitoring.divergence import measure
from streamda.monitoring.drift.detector import Change, DriftDetector, is_lasting
from streamda.monitoring.feed.checks import FeedChecks

# The adapter's blocks grow with a stream's age, so each table takes the size that is harder on it.
SMALL_BLOCK = 64  # most tests, and so most chances of a false alarm
SOURCES = "cameraA", "cameraB", "camera8"


class Stream(NamedTuple):
    model: SourceModel
    rows: Matrix
    beliefs: Matrix
    block: int

    @classmethod
    def of(cls, model: SourceModel, features: Matrix, block: int = SMALL_BLOCK) -> "Stream":
        features = features.astype(np.float32)
        return cls(model, model.standardise(features), model.predict_proba(features), block)


def changes(stream: Stream) -> dict[int, Change]:
    """Each change, by the number of rows seen when it was reported. Only whole blocks count."""
    detector, feed, found = DriftDetector(stream.model), FeedChecks(stream.model), {}
    for seen in range(stream.block, len(stream.rows) + 1, stream.block):
        block = slice(seen - stream.block, seen)
        feed.update(stream.rows[block])
        if change := detector.update(stream.rows[block], stream.beliefs[block], feed.copies):
            found[seen] = change
    return found


def river_alarms(detector: ADWIN | NoDrift, values: Vector) -> list[int]:
    alarms = []
    for seen, value in enumerate(values.tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(seen)
    return alarms


DETECTORS: dict[str, Callable[[Stream], list[int]]] = {
    "streamda": lambda stream: [row for row, change in changes(stream).items() if change.new],
    "ADWIN, confidence": lambda stream: river_alarms(ADWIN(), stream.beliefs.max(1)),
    "ADWIN, distance": lambda stream: river_alarms(ADWIN(), np.vecdot(stream.rows, stream.rows)),
    "never": lambda stream: river_alarms(NoDrift(), stream.beliefs[:, 0]),
}


def alarmed(_: Stream, alarms: list[int]) -> bool:
    return bool(alarms)


def tally(
    fleet: Iterable[Stream],
    count: Callable[[Stream, list[int]], int] = lambda _, alarms: len(alarms),
) -> list[int]:
    """For each detector, the sum over the streams of what `count` makes of its alarms."""
    counts = [[count(stream, alarms(stream)) for alarms in DETECTORS.values()] for stream in fleet]
    return np.sum(counts, axis=0).tolist()


@cache
def fitted(data: Path, suite: str, name: str) -> SourceModel:
    source = next(domain for domain in domains(data, suite) if domain.name == name)
    return SourceModel.fit(source.features, source.labels)


def stationary(camera: Domain, rows: int, correlation: float, rng: np.random.Generator) -> Matrix:
    """A camera's own rows, resampled so that their noise and their classes are autocorrelated."""
    means = np.stack([camera.features[camera.labels == label].mean(0) for label in (0, 1)])
    drawn = rng.integers(len(camera.labels), size=rows)
    noise = (camera.features - means[camera.labels])[drawn]
    noise[1:] *= np.sqrt(1 - correlation**2)
    run_starts = np.maximum.accumulate(np.arange(rows) * (rng.random(rows) >= correlation))
    return means[camera.labels[drawn[run_starts]]] + lfilter([1], [1, -correlation], noise, axis=0)


def false_alarms(data: Path, cameras: int = 200, rows: int = 15_360) -> None:
    def line(width: int, correlation: float) -> list[object]:
        found = [d._replace(features=d.features[:, :width]) for d in domains(data, "parking")]
        model = SourceModel.fit(found[-1].features, found[-1].labels)
        rng = np.random.default_rng(0)
        fleet = (stationary(found[n % len(found)], rows, correlation, rng) for n in range(cameras))
        alarms = tally(Stream.of(model, features) for features in fleet)
        rates = (f"{1e6 * count / (cameras * rows):,.1f}" for count in alarms)
        return [width, correlation, f"{cameras * rows:,}", *rates]

    print_table(
        ["width", "autocorrelation", "rows", *DETECTORS],
        (line(width, correlation) for width in (384, 4) for correlation in (0, 0.95)),
    )


def splices(data: Path, source: str) -> Iterator[Stream]:
    model, rng = fitted(data, "parking", source), np.random.default_rng(0)
    for pair in permutations(domains(data, "parking"), 2):
        yield Stream.of(model, splice(*pair, rng), LARGE_BLOCK)


def caught(stream: Stream, alarms: list[int]) -> bool:
    """Whether the first alarm came after the splice."""
    return min(alarms, default=0) > len(stream.rows) - AFTER


def swings_and_splices(data: Path) -> None:
    cameras = domains(data, "parking")
    pairs = len(cameras) * (len(cameras) - 1)

    def lines(source: str) -> Iterator[list[object]]:
        model, rng = fitted(data, "parking", source), np.random.default_rng(0)
        fooled = tally((Stream.of(model, swing(camera, rng)) for camera in cameras), alarmed)
        yield [source, f"swings that raise an alarm, of {len(cameras)}", *fooled]
        shares = (f"{count / pairs:.0%}" for count in tally(splices(data, source), caught))
        yield [source, f"splices caught, of {pairs}", *shares]

    print_table(["source", "", *DETECTORS], (line for name in SOURCES for line in lines(name)))


def swaps(data: Path, after: int = 640) -> None:
    """One camera takes another's place, both in recorded order. The source holds three cameras."""
    cameras, rng = domains(data, "parking"), np.random.default_rng(0)

    def line(places: tuple[int, ...]) -> list[object]:
        chosen = [cameras[place] for place in places]
        model = SourceModel.fit(*(np.concatenate([x[part] for x in chosen]) for part in (1, 2)))
        fleet = []
        for first, second in permutations(cameras, 2):
            before, start = rng.integers(700, 1400), rng.integers(800)
            rows = np.r_[first.features[:before], second.features[start : start + after]]
            fleet.append(Stream.of(model, rows, LARGE_BLOCK))
        found = tally(fleet, lambda x, alarms: min(alarms, default=0) > len(x.rows) - after)
        return [", ".join(x.name for x in chosen), *(f"{n / len(fleet):.0%}" for n in found)]

    print_table(["swaps caught", *DETECTORS], map(line, [(0, 1, 2), (7, 9, 10), (3, 4, 8)]))


def parked_cars(data: Path, rows: int = 5000) -> None:
    """The same slots in every frame, and then those of another camera."""
    model, cameras = fitted(data, "parking", "cameraB"), domains(data, "parking")

    def lines(slots: int) -> Iterator[list[object]]:
        rng, fleet = np.random.default_rng(0), []
        for first, second in zip(cameras, cameras[3:] + cameras[:3], strict=True):
            parts = (
                parked(first.features, rows, rng, slots),
                parked(second.features, AFTER, rng, slots),
            )
            fleet.append(Stream.of(model, np.concatenate(parts)))
        early = tally(fleet, lambda _, alarms: sum(row <= rows for row in alarms))
        yield [slots, f"false alarms in {len(fleet) * rows:,} rows", *early]
        yield [slots, f"moves caught, of {len(fleet)}", *tally(fleet, caught)]

    print_table(["slots", "", *DETECTORS], (line for n in (4, 12, 30) for line in lines(n)))


def slow_drift(data: Path, clear: int = 8000, ramp: int = 20_000, spell: int = 4000) -> None:
    """A lens that fogs for good should alarm, and a mist that lifts again should not."""
    model, cameras = fitted(data, "parking", "cameraB"), domains(data, "parking")
    fog = 0.5 * np.clip(np.arange(-clear, ramp) / ramp, 0, 1)
    mist = np.sin(np.pi * np.clip(np.arange(-clear, spell) / spell, 0, 1)) ** 2
    depths = 0.25, 0.35
    levels = {
        "river's Page-Hinkley test": is_lasting,
        "the latest distance alone": lambda *_: True,
        "nothing: steps alone": lambda *_: False,
    }

    def delays(shares: Vector) -> list[int]:
        rng = np.random.default_rng(0)
        fleet = (Stream.of(model, fogged(c.features, shares, rng), LARGE_BLOCK) for c in cameras)
        return [alarms[0] - clear for alarms in map(DETECTORS["streamda"], fleet) if alarms]

    def line(name: str) -> list[object]:
        with patch("streamda.monitoring.drift.detector.is_lasting", levels[name]):
            found = [delay for delay in delays(fog) if delay > 0]
            mists = (len(delays(depth * mist)) for depth in depths)
            return [name, len(found), spread(found, ",.0f") if found else "-", *mists]

    header = ["slow drift is judged by", f"fogs caught, of {len(cameras)}", "delay, rows"]
    print_table([*header, *(f"mists of {depth} that alarm" for depth in depths)], map(line, levels))


def healthy_feeds(data: Path) -> None:
    """How many streams the feed checks ever call foreign, stuck or blind."""

    def troubled(model: SourceModel, camera: Domain) -> bool:
        feed, rows = FeedChecks(model), model.standardise(camera.features)
        for start in range(0, len(rows), 16):
            feed.update(rows[start : start + 16])
            if feed.trouble:
                return True
        return False

    def line(suite: str) -> list[object]:
        found = []
        for fleet in fleets(data, suite):
            model = fleet.fit()
            found += [troubled(model, each) for order in ORDERS for each in fleet.cameras(order)]
        return [suite, len(found), sum(found)]

    print_table(["suite", "streams", "in trouble"], map(line, ALL_SUITES))


def recorded(data: Path) -> None:
    def line(camera: Domain) -> list[object]:
        models = (fitted(data, "parking", source) for source in SOURCES)
        counts = np.transpose([tally([Stream.of(model, camera.features)]) for model in models])
        return [camera.name, f"{len(camera.labels):,}", *(", ".join(map(str, c)) for c in counts)]

    print_table(["camera", "rows", *DETECTORS], map(line, domains(data, "parking")))


def suite_streams(
    data: Path, suite: str, arrange: Callable[[Domain], Matrix] = lambda camera: camera.features
) -> Iterator[Stream]:
    for fleet in fleets(data, suite):
        model = fleet.fit()
        yield from (Stream.of(model, arrange(camera)) for camera in fleet.cameras())


def runs(data: Path) -> None:
    """Each class arrives in two unbroken runs: the class mix swings, and the camera stays."""
    rng = np.random.default_rng(0)

    def in_runs(camera: Domain) -> Matrix:
        run = 2 * camera.labels + rng.integers(2, size=len(camera.labels))
        turn = rng.permutation(run.max() + 1)[run]
        return camera.features[np.argsort(turn + rng.random(len(run)))]

    def line(suite: str) -> list[object]:
        found = list(suite_streams(data, suite, in_runs))
        return [suite, len(found), *tally(found, alarmed)]

    print_table(["suite", "streams", *DETECTORS], map(line, SUITES))


def returns(data: Path, days: int = 5) -> None:
    """Two cameras take turns as day and night, or a third takes the place of the second day."""
    model, cameras = fitted(data, "parking", "cameraB"), domains(data, "parking")
    rng = np.random.default_rng(0)
    trios = [[cameras[n] for n in rng.permutation(len(cameras))[:3]] for _ in range(100)]

    def play(scenes: list[Domain]) -> Stream:
        rows = [rng.choice(scene.features, BEFORE, replace=False) for scene in scenes]
        return Stream.of(model, np.concatenate(rows))

    def late(_: Stream, alarms: list[int]) -> bool:
        return max(alarms, default=0) > 2 * BEFORE

    cases = {
        f"day and night, {days} times": (play(trio[:2] * days) for trio in trios),
        "day, night, another camera": map(play, trios),
    }
    print_table(
        [f"alarmed after the first night, of {len(trios)}", *DETECTORS],
        ([name, *tally(fleet, late)] for name, fleet in cases.items()),
    )


def spread(values: ArrayLike, form: str) -> str:
    """The median, and the 10th to the 90th percentile."""
    return "{:{f}} ({:{f}} to {:{f}})".format(*np.quantile(values, [0.5, 0.1, 0.9]), f=form)


def sizes(data: Path) -> None:
    def line(name: str, fleet: Iterable[Stream]) -> list[object]:
        found = [changes(stream).values() for stream in fleet]
        every = list(chain.from_iterable(found))
        size = spread([change.size for change in every], ".2f") if every else "-"
        return [name, len(found), len(every), size, sum(change.large for change in every)]

    kinds = {
        "parking, recorded order": suite_streams(data, "parking"),
        "parking, splices": chain.from_iterable(splices(data, source) for source in SOURCES),
    }
    print_table(["", "streams", "changes", "size", "large"], starmap(line, kinds.items()))


def steps(data: Path, trials: int = 55) -> None:
    """An offset of known size at a known row, in a direction in which the camera's rows vary."""
    model, cameras = fitted(data, "parking", "cameraB"), domains(data, "parking")

    def line(size: float, correlation: float) -> list[object]:
        rng, found = np.random.default_rng(0), []
        for trial in range(trials):
            camera, start = cameras[trial % len(cameras)], BEFORE + int(rng.integers(LARGE_BLOCK))
            features = stationary(camera, start + AFTER, correlation, rng)
            rows = model.standardise(camera.features)
            offset = rng.normal(size=len(rows)) @ (rows - rows.mean(0))
            offset *= np.sqrt(size * rows.var(0).sum()) / np.linalg.norm(offset)
            features[start:] += offset * model.scale
            for row, change in islice(changes(Stream.of(model, features, LARGE_BLOCK)).items(), 1):
                if row > start:  # An alarm before the step is a false one, and no catch.
                    found.append((row - start, change.size))
        cells = map(spread, np.transpose(found), (".0f", ".2f")) if found else ["-", "-"]
        return [correlation, size, f"{len(found) / trials:.0%}", *cells]

    cases = [(0.05, 0), (0.2, 0), (1, 0), (0.2, 0.95), (1, 0.95), (3, 0.95)]
    print_table(
        ["autocorrelation", "size", "caught", "delay, rows", "size reported"],
        (line(*case) for case in cases),
    )


def cost(_: Path, width: int = 768, rows: int = 16_384) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows)
    features = rng.normal(size=(10, width))[labels] / 4 + rng.normal(size=(rows, width))
    model = SourceModel.fit(features[:2000], labels[:2000])
    stream = Stream.of(model, features, LARGE_BLOCK)
    window, basis = stream.rows[-128:], np.ascontiguousarray(model.axes[:, :64])
    jobs = {
        "feed checks and drift, a row": (partial(changes, stream), rows),
        "ADWIN on the distance, a row": (partial(DETECTORS["ADWIN, distance"], stream), rows),
        "divergence, d = 64, a call": (
            partial(measure, model, window, window, basis, np.full(10, 0.1)),
            1,
        ),
    }

    def seconds(job: Callable[[], object]) -> float:
        started = process_time()
        job()
        return process_time() - started

    print_table(
        [f"at width {width}", "µs"],
        (
            [name, f"{1e6 * np.median([seconds(job) for _ in range(9)]) / units:,.1f}"]
            for name, (job, units) in jobs.items()
        ),
    )


def main() -> None:
    quiet = healthy_feeds, false_alarms, recorded, runs, returns
    catches = swings_and_splices, swaps, parked_cars, slow_drift, steps, sizes
    tables = {part.__name__: part for part in (*quiet, *catches, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.only:
            print(f"{name}\n")
            tables[name](options.data)


if __name__ == "__main__":
    main()
