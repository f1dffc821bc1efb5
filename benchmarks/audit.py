"""How well an audit measures a fleet's gain, beside labels on rows drawn from all traffic.

Each fleet is played once. Each simulated audit then shows the same blocks and answers to the
product's sampler with new lots, and gives the drawn rows their true labels.
"""

import argparse
from collections import Counter
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from benchmarks.processes import over_fleets
from benchmarks.tables import print_table
from harness.fleets import Fleet, answers, fleets
from harness.suites import ALL_SUITES, SUITES, Domain
from streamda import Adapter, SourceModel
from streamda.adaptation.labels.audit import Audit
from streamda.adaptation.memory.rows import Rows
from streamda.gain import Z, audit_order, pooled, shows_loss


class Played(NamedTuple):
    observed: list[tuple]  # what the adapter showed its audit
    labels: list
    leads: np.ndarray  # for each row, 1 if only the served model was right, and -1 if the other


class Result(NamedTuple):
    """One audit, in points."""

    suite: str
    truth: float
    gain: float
    low: float
    high: float
    paired_low: float
    paired_high: float


def play(fleet: Fleet, model: SourceModel, camera: Domain) -> Played:
    with patch.object(Audit, "observe", autospec=True, side_effect=Audit.observe) as observe:
        served = answers(fleet.adapter(model), camera.features)
    leads = 1 * (served == camera.labels) - (model.predict(camera.features) == camera.labels)
    return Played([call.args[1:] for call in observe.mock_calls], camera.labels.tolist(), leads)


def audited(model: SourceModel, cameras: list[Played], labels: int, rng) -> dict:
    """The fleet's figures. A camera's name and its rows' digests seed the product's lots."""
    salt, audits = rng.integers(2**32, dtype=np.uint32), {}
    for number, camera in enumerate(cameras):
        store = Adapter(model).store
        audit = Audit(store)
        for block, *rest in camera.observed:
            audit.observe(Rows(block.values, block.digests ^ salt, block.refs), *rest)
        audits[f"{salt}-{number}"] = audit, store, camera.labels

    before = {name: audit.figures() for name, (audit, *_) in audits.items()}
    left = {name: each["to_audit"] for name, each in before.items()}
    order = audit_order({name: each["audit"] for name, each in before.items()}, left)
    for name, count in Counter(islice(order, labels)).items():
        audit, store, truth = audits[name]
        audit.draw(count, 0, lambda row: True)
        for row in store.view.audit_queue:
            store.record.add(replace(row, label=truth[int(row.ref)], answered=True))
    return pooled({name: x.figures()["audit"] for name, (x, *_) in audits.items()}).figures()


def results(fleet: Fleet, audits: int, labels: int) -> list[Result]:
    model, rng = fleet.fit(), np.random.default_rng([fleet.number, *fleet.suite.encode()])
    cameras = [play(fleet, model, camera) for camera in fleet.cameras()]
    leads, found = np.concatenate([each.leads for each in cameras]), []
    for _ in range(audits):
        figures = audited(model, cameras, labels, rng)
        # A fleet that changed no answer has no labels, and its gain is known to be 0.
        ours = [figures[name] or 0 for name in ("gain", "gain_low", "gain_high")]
        sample = rng.choice(leads, labels, replace=False)
        paired = sample.mean() + np.array([-Z, Z]) * sample.std(ddof=1) / labels**0.5
        found.append(Result(fleet.suite, *100 * np.array([leads.mean(), *ours, *paired])))
    return found


def summary(name: str, found: list[Result]) -> list:
    truth, gain, low, high, paired_low, paired_high = np.array([x[1:] for x in found]).T
    width, paired_width = np.mean(high - low), np.mean(paired_high - paired_low)
    return [
        name,
        len(found),
        f"{truth.mean():+.2f}",
        f"{gain.mean():+.2f}",
        f"{np.mean((low <= truth) & (truth <= high)):.1%}",
        f"{width:.1f}",
        f"{np.mean((paired_low <= truth) & (truth <= paired_high)):.1%}",
        f"{paired_width:.1f}",
        f"{width / paired_width:.2f}" if paired_width else "-",
    ]


def gone_back(rate: float, audits: int, labels: int, cameras: int = 1000) -> str:
    """The share of cameras that ever go back, if labels side with the source model at this rate."""
    rng, test = np.random.default_rng(0), cache(shows_loss)

    def goes_back() -> bool:
        against = rng.random(audits * labels) < rate
        worse = [0, *against.cumsum().tolist()]
        return any(
            test(count := worse[end] - worse[start], end - start - count, start // labels + 1)
            for end in (np.flatnonzero(against) + 1).tolist()
            for start in range(0, end, labels)
        )

    return f"{np.mean([goes_back() for _ in range(cameras)]):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.audit", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--suites", nargs="+", choices=ALL_SUITES, default=list(SUITES))
    parser.add_argument("--audits", type=int, default=500, help="at least so many in all")
    parser.add_argument("--labels", type=int, default=100, help="for each audit of a fleet")
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    options = parser.parse_args()

    chosen = fleets(options.data, *options.suites)
    job = partial(results, audits=-(-options.audits // len(chosen)), labels=options.labels)
    found = over_fleets(job, chosen, options.jobs)
    rows = [summary(name, [x for x in found if x.suite == name]) for name in options.suites]
    heads = "suite", "audits", "true gain", "estimate", "covers", "width"
    peer = "all traffic: covers", "width", "ratio"
    changing = summary("all that change an answer", [x for x in found if x.high > x.low])
    print_table([*heads, *peer], [*rows, summary("all", found), changing])

    rates, plans = (0.3, 0.4, 0.5, 0.7, 0.8), ((1, 20), (1, 100), (30, 20))
    rows = [[f"{n} of {labels}", *(gone_back(x, n, labels) for x in rates)] for n, labels in plans]
    print_table(["audits", *(f"{rate:.0%} against" for rate in rates)], rows)


if __name__ == "__main__":
    main()
