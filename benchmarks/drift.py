"""False alarms and catches of the drift detector, beside plain ADWIN and a detector that sleeps."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import permutations
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
from river.drift import ADWIN, NoDrift
from scipy.signal import lfilter
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from benchmarks.suites import SUITES, Domain, domains, streams
from benchmarks.tables import print_table
from streamda import Adapter, SourceModel
from streamda.adaptation.divergence import measure
from streamda.adaptation.drift import Change, DriftDetector
from streamda.arrays import Matrix, Vector

BLOCK = 64
BEFORE, AFTER = 768, 384  # rows on either side of a splice or a step
SOURCES = SUITES["parking"].sources


class Stream(NamedTuple):
    model: SourceModel
    rows: Matrix
    beliefs: Matrix

    @classmethod
    def of(cls, model: SourceModel, features: Matrix) -> "Stream":
        features = features.astype(np.float32)
        return cls(model, model.standardise(features), model.predict_proba(features))


def changes(stream: Stream, block: int = BLOCK) -> dict[int, Change]:
    """Each change, by the number of rows seen when it was reported."""
    detector, found = DriftDetector(stream.model), {}
    for start in range(0, len(stream.rows), block):
        part = slice(start, start + block)
        if change := detector.update(stream.rows[part], stream.beliefs[part]):
            found[min(part.stop, len(stream.rows))] = change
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


def tally(cases: Iterable[Stream], count: Callable[[list[int]], int] = len) -> list[int]:
    """For each detector, the sum over the streams of what `count` makes of its alarms."""
    counts = [[count(alarms(case)) for alarms in DETECTORS.values()] for case in cases]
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


def false_alarms(data: Path, cameras: int = 200, rows: int = 15_000) -> None:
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


def swing(camera: Domain, rng: np.random.Generator) -> Matrix:
    """Shuffled rows that are 10% busy, then as many that are 90% busy. None is used twice."""
    free, busy = (rng.permutation(np.flatnonzero(camera.labels == label)) for label in (0, 1))
    half = min(len(free), len(busy))
    few = half // 10
    parts = np.r_[free[few:half], busy[:few]], np.r_[free[:few], busy[few:half]]
    return camera.features[np.concatenate([rng.permutation(part) for part in parts])]


def splice(first: Domain, second: Domain, rng: np.random.Generator) -> Matrix:
    parts = (first.features, BEFORE), (second.features, AFTER)
    return np.concatenate([rng.choice(features, rows, replace=False) for features, rows in parts])


def swings_and_splices(data: Path) -> None:
    cameras = domains(data, "parking")
    pairs = list(permutations(cameras, 2))

    def lines(source: str) -> Iterator[list[object]]:
        model, rng = fitted(data, "parking", source), np.random.default_rng(0)
        fooled = tally((Stream.of(model, swing(camera, rng)) for camera in cameras), bool)
        yield [source, f"swings that raise an alarm, of {len(cameras)}", *fooled]
        spliced = (Stream.of(model, splice(*pair, rng)) for pair in pairs)
        caught = tally(spliced, lambda alarms: min(alarms, default=0) > BEFORE)
        yield [
            source,
            f"splices caught, of {len(pairs)}",
            *(f"{n / len(pairs):.0%}" for n in caught),
        ]

    print_table(["source", "", *DETECTORS], (line for name in SOURCES for line in lines(name)))


def recorded(data: Path) -> None:
    model = fitted(data, "parking", "cameraB")
    print_table(
        ["camera", "rows", *DETECTORS],
        (
            [camera.name, f"{len(camera.labels):,}", *tally([Stream.of(model, camera.features)])]
            for camera in domains(data, "parking")
        ),
    )


def bursts(data: Path, seeds: int = 5) -> None:
    def line(suite: str) -> list[object]:
        cases = [pair for seed in range(seeds) for pair in streams(data, suite, "bursts", seed)]
        fleet = (Stream.of(fitted(data, suite, s.name), target.features) for s, target in cases)
        return [suite, len(cases), *tally(fleet, bool)]

    print_table(["suite", "streams", *DETECTORS], map(line, SUITES))


def steps(data: Path, trials: int = 55) -> None:
    """An offset of known size at a known row, in a direction in which the camera's rows vary."""
    model, cameras = fitted(data, "parking", "cameraB"), domains(data, "parking")

    def line(size: float, correlation: float) -> list[object]:
        rng, found = np.random.default_rng(0), []
        for trial in range(trials):
            camera, start = cameras[trial % len(cameras)], BEFORE + int(rng.integers(BLOCK))
            features = stationary(camera, start + AFTER, correlation, rng)
            rows = model.standardise(camera.features)
            offset = rng.normal(size=len(rows)) @ (rows - rows.mean(0))
            offset *= np.sqrt(size * rows.var(0).sum()) / np.linalg.norm(offset)
            features[start:] += offset * model.scale
            for row, change in list(changes(Stream.of(model, features)).items())[:1]:
                found.append((row - start, change.size, abs(row - change.rows_ago - start)))
        cells = ["-"] * 3
        if found:
            spans = np.quantile(found, [0.5, 0.1, 0.9], axis=0).T
            cells = [
                "{:{form}} ({:{form}} to {:{form}})".format(*span, form=form)
                for span, form in zip(spans, (".0f", ".2f", ".0f"), strict=True)
            ]
        return [correlation, size, f"{len(found) / trials:.0%}", *cells]

    cases = [(0.05, 0), (0.2, 0), (1, 0), (0.2, 0.95), (1, 0.95), (3, 0.95)]
    print_table(
        ["autocorrelation", "size", "caught", "delay, rows", "size reported", "start, rows off"],
        (line(*case) for case in cases),
    )


FIGURES = ("tdas_unaligned", "tdas", "hdh", "angle", "drift_score")


def watch(model: SourceModel, camera: Domain) -> Vector:
    """A stream's frozen and served accuracy, then the mean over time of each of `FIGURES`."""
    adapter, right, figures = Adapter(model), 0, []
    for start in range(0, len(camera.labels), BLOCK):
        rows, labels = (column[start : start + BLOCK] for column in camera[1:])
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
    stream = Stream.of(model, features)
    window, basis = stream.rows[-128:], np.ascontiguousarray(model.axes[:, :64])
    jobs = {
        "drift, blocks of 64, a row": (partial(changes, stream, 64), rows),
        "drift, blocks of 128, a row": (partial(changes, stream, 128), rows),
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
    parts = false_alarms, swings_and_splices, recorded, bursts, steps, ranking, cost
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
