"""The tables of streams with a change that should be caught."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, permutations, starmap
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.drift.detectors import DETECTORS, Stream, alarmed, changes, tally
from benchmarks.drift.streams import SOURCES, fitted, splices, stationary, suite_streams
from benchmarks.tables import print_table
from harness.scenes import AFTER, BEFORE, LARGE_BLOCK, fogged, parked, swing
from harness.suites import domains
from streamda import SourceModel
from streamda.arrays import Vector
from streamda.monitoring.drift.detector import is_lasting


def spread(values: ArrayLike, form: str) -> str:
    """The median, and the 10th to the 90th percentile."""
    return "{:{f}} ({:{f}} to {:{f}})".format(*np.quantile(values, [0.5, 0.1, 0.9]), f=form)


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
