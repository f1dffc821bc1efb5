"""Plays streams without the guard, and notes what each refresh would have gained at every share."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.fleets import ORDERS, SCORED_CLASS_ROWS, fleets, messages
from harness.suites import SUITES
from streamda import Adapter, SourceModel
from streamda.adaptation.calibration import Figures
from streamda.adaptation.evidence import Evidence
from streamda.adaptation.guard.allowance import hard_limit, room, undoes_an_offset
from streamda.adaptation.guard.guard import STEPS, changed_shares
from streamda.adaptation.methods.learned import LearnedAlignment
from streamda.adaptation.methods.method import Candidate
from streamda.adaptation.outputs import accuracy_figures
from streamda.arrays import Indices, Matrix, Vector
from streamda.model.source import even_sample
from training.episodes import stream_order
from training.sites import log_uniform, real_site, simulated_site

SHARES = np.linspace(0, 1, STEPS + 1)  # of the logits
SITE_ROWS = 600  # at most, of a site's source and of each of its streams
STREAMS_A_SITE = 5


class Refresh(NamedTuple):
    """Scores are in points of the whole stream's, earned on the rows before the next refresh."""

    room: float
    hard_limit: float
    undoes_an_offset: bool
    needed: Vector  # the allowance at which each of SHARES passes
    scores: Vector  # at each of SHARES
    weight: float  # the score if all answers were right
    accuracy_figures: list[Figures]  # at each of SHARES


class Outcome(NamedTuple):
    suite: str
    refreshes: list[Refresh]


class _Recorder:
    """A method that notes each fit of another, and the first row that the fit would answer."""

    def __init__(self, method: LearnedAlignment) -> None:
        self._method, self.next_row = method, 0
        self.fits: list[tuple[int, Evidence, Candidate]] = []

    def fit(self, source: SourceModel, evidence: Evidence) -> None:
        """It proposes nothing, so no earlier calibration has a say in what is recorded."""
        self.fits.append((self.next_row, evidence, self._method.fit(source, evidence)))


def of_fleets(data: Path, suite: str, weights: Path) -> Iterator[Outcome]:
    """The suite's own fleets, in every order."""
    for fleet in fleets(data, suite):
        model = fleet.fit()
        for order in ORDERS:
            for _, rows, truth in fleet.cameras(order, seed=2):
                yield _played(suite, model, weights, rows, truth, order == "rare")


def of_sites(
    data: Path, suite: str, weights: Path, count: int, rng: np.random.Generator
) -> Iterator[Outcome]:
    """Streams of sites with other numbers of classes and columns."""
    for _ in range(count):
        site = real_site(data, suite, rng, unmoved=0.25) if suite in SUITES else simulated_site(rng)
        if not site or np.bincount(site.source.labels, minlength=site.classes).min() < 6:
            continue
        _, features, labels = site.source
        size = min(int(site.classes * log_uniform(rng, 25, 400)), SITE_ROWS)
        chosen = np.sort(even_sample(labels, size))
        model = SourceModel.fit(features[chosen], labels[chosen])
        for _ in range(STREAMS_A_SITE):
            _, rows, truth = site.cameras[rng.integers(len(site.cameras))]
            known = np.flatnonzero(truth < site.classes)
            order = stream_order(site, truth, known, rng)[:SITE_ROWS] if len(known) else known
            if len(order) >= 60:
                by_recall = rng.random() < 1 / 3
                yield _played(suite, model, weights, rows[order], truth[order], by_recall)


def _played(
    suite: str,
    model: SourceModel,
    weights: Path,
    rows: Matrix,
    truth: Indices,
    by_recall: bool,
) -> Outcome:
    recorder = _Recorder(LearnedAlignment(weights))
    adapter = Adapter(model, method=recorder)
    for message in messages(len(rows)):
        recorder.next_row = message.stop
        adapter.partial_fit(rows[message])
    counts = np.bincount(truth)[truth]
    worth = (counts >= SCORED_CLASS_ROWS) / counts if by_recall else np.ones(len(truth))
    worth, rows = 100 * worth / max(worth.sum(), 1), model.standardise(rows)
    ends = [*(start for start, *_ in recorder.fits[1:]), len(rows)]
    refreshes = [
        _refresh(model, evidence, candidate, rows[start:end], truth[start:end], worth[start:end])
        for (start, evidence, candidate), end in zip(recorder.fits, ends, strict=False)
    ]
    return Outcome(suite, refreshes)


def _refresh(
    source: SourceModel,
    evidence: Evidence,
    candidate: Candidate,
    rows: Matrix,
    truth: Indices,
    worth: Vector,
) -> Refresh:
    models = [source.affine.blend(candidate.classes, float(share)) for share in SHARES]
    answers, before = [each.answers(evidence.rows) for each in models], evidence.source_answers
    confidence = candidate.confidence
    return Refresh(
        room(evidence, answers[-1]),
        hard_limit(evidence, answers[-1]),
        undoes_an_offset(evidence, answers[-1]),
        np.array([max(changed_shares(each != before, before).values()) for each in answers]),
        np.array([(each.answers(rows) == truth) @ worth for each in models]),
        float(worth.sum()),
        [accuracy_figures(evidence, x, answers[-1], confidence) for x in answers if confidence],
    )
