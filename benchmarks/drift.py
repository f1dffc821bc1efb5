"""False alarms and catches of the drift detector, beside plain ADWIN and a detector that sleeps."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice, permutations, starmap
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from river.drift import ADWIN, NoDrift
from scipy.signal import lfilter
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table
from harness.fleets import fleets
from harness.scenes import AFTER, BEFORE, LARGE_BLOCK, splice, swing
from harness.suites import SUITES, Domain, domains
from streamda import Adapter, SourceModel
from streamda.arrays import Matrix, Vector
from streamda.monitoring.divergence import measure
from streamda.monitoring.drift.detector import Change, DriftDetector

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
    detector, found = DriftDetector(stream.model), {}
    for seen in range(stream.block, len(stream.rows) + 1, stream.block):
        block = slice(seen - stream.block, seen)
        if change := detector.update(stream.rows[block], stream.beliefs[block]):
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
                found.append((row - start, change.size))
        cells = map(spread, np.transpose(found), (".0f", ".2f")) if found else ["-", "-"]
        return [correlation, size, f"{len(found) / trials:.0%}", *cells]

    cases = [(0.05, 0), (0.2, 0), (1, 0), (0.2, 0.95), (1, 0.95), (3, 0.95)]
    print_table(
        ["autocorrelation", "size", "caught", "delay, rows", "size reported"],
        (line(*case) for case in cases),
    )


FIGURES = ("tdas_unaligned", "tdas", "hdh", "angle", "drift_score")


def watch(model: SourceModel, camera: Domain) -> Vector:
    """A stream's frozen and served accuracy, then the mean over time of each of `FIGURES`."""
    adapter, right, figures = Adapter(model), 0, []
    for start in range(0, len(camera.labels), SMALL_BLOCK):
        rows, labels = (column[start : start + SMALL_BLOCK] for column in camera[1:])
        right += np.sum(adapter.predict(rows) == labels)
        adapter.partial_fit(rows)
        status = adapter.status()
        figures.append([getattr(status, name) for name in FIGURES])
    frozen = np.mean(model.predict(camera.features) == camera.labels)
    return np.r_[frozen, right / len(camera.labels), np.nanmean(np.array(figures, float), axis=0)]


def ranking(data: Path) -> None:
    def lines(source: str) -> Iterator[list[object]]:
        model = fitted(data, "parking", source)
        table = [watch(model, d) for d in domains(data, "parking") if d.name != source]
        correlations = spearmanr(table).statistic
        for name, values in zip(("frozen", "served"), correlations[:2, 2:], strict=True):
            yield [source, name, *(f"{value:+.2f}" for value in values)]

    header = ["source", "accuracy", *(f"`{name}`" for name in FIGURES)]
    print_table(header, (line for name in SOURCES for line in lines(name)))


def cost(_: Path, width: int = 768, rows: int = 16_384) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows)
    features = rng.normal(size=(10, width))[labels] / 4 + rng.normal(size=(rows, width))
    model = SourceModel.fit(features[:2000], labels[:2000])
    stream = Stream.of(model, features, LARGE_BLOCK)
    window, basis = stream.rows[-128:], np.ascontiguousarray(model.axes[:, :64])
    jobs = {
        "drift, a row": (partial(changes, stream), rows),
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
    parts = false_alarms, swings_and_splices, recorded, runs, returns, steps, sizes, ranking, cost
    tables = {part.__name__: part for part in parts}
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
