"""The tables of streams that should raise no alarm."""

from pathlib import Path

import numpy as np

from benchmarks.drift.detectors import DETECTORS, Stream, alarmed, tally
from benchmarks.drift.streams import SOURCES, fitted, stationary, suite_streams
from benchmarks.tables import print_table
from harness.fleets import ORDERS, fleets
from harness.scenes import BEFORE
from harness.suites import ALL_SUITES, SUITES, Domain, domains
from streamda import SourceModel
from streamda.arrays import Matrix
from streamda.monitoring.feed.checks import FeedChecks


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


def recorded(data: Path) -> None:
    def line(camera: Domain) -> list[object]:
        models = (fitted(data, "parking", source) for source in SOURCES)
        counts = np.transpose([tally([Stream.of(model, camera.features)]) for model in models])
        return [camera.name, f"{len(camera.labels):,}", *(", ".join(map(str, c)) for c in counts)]

    print_table(["camera", "rows", *DETECTORS], map(line, domains(data, "parking")))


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
