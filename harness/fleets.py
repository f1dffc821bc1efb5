"""The fleets that accuracy is judged on: a labelled source, and the cameras that adapt from it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.scenes import NOISE
from harness.suites import ALL_SUITES, FOLDS, Domain, domains, row_order
from streamda import Adapter, SourceModel
from streamda.adaptation.calibration import CALIBRATION, TRAINED, Calibration
from streamda.adaptation.methods.learned import WEIGHTS, LearnedAlignment
from streamda.adaptation.settings import AdapterSettings
from streamda.arrays import Indices, Matrix

HELD_OUT = Path(__file__).parents[1] / "training" / "held_out"
ORDERS = ("natural", "few", "rare")
STREAM_ROWS = 1600  # at most
MESSAGE_ROWS = 8
COPIES = 20
SCORED_CLASS_ROWS = 5  # the recall of a class with fewer rows is mostly luck


class Fleet(NamedTuple):
    """One choice of source in a suite. It holds no rows, so it is cheap to send to a process."""

    data: Path
    suite: str
    number: int

    @property
    def name(self) -> str:
        return "+".join(each.name for each in self._source_domains())

    def source(self) -> tuple[Matrix, Indices, np.ndarray]:
        """The labelled rows, their labels, and the name of the domain that each is from."""
        chosen = self._source_domains()
        return (
            np.concatenate([each.features for each in chosen]),
            np.concatenate([each.labels for each in chosen]),
            np.concatenate([[each.name] * len(each.labels) for each in chosen]),
        )

    def fit(self) -> SourceModel:
        features, labels, groups = self.source()
        return SourceModel.fit(features, labels, groups=groups)

    @property
    def settings(self) -> AdapterSettings:
        """The defaults, with a network and a calibration that have not seen this suite's fold."""
        if not (path := held_out(self.suite) / CALIBRATION.name).is_file():
            raise FileNotFoundError(f"{path} is missing; `python -m training DATA` makes it")
        method = _learned(held_out(self.suite) / WEIGHTS.name)
        return AdapterSettings(method=method, calibration=Calibration.load(path))

    def adapter(self, model: SourceModel, **changes) -> Adapter:
        """An adapter to which this suite is new."""
        return Adapter(model, self.settings, **changes)

    def cameras(self, order: str = "natural", seed: int = 0) -> Iterator[Domain]:
        """Each other domain as a stream. The natural order is the recorded one, if there is one."""
        if order == "natural":
            order = "recorded" if ALL_SUITES[self.suite].recorded else "shuffled"
        for place, domain in enumerate(domains(self.data, self.suite)):
            if place not in ALL_SUITES[self.suite].sources[self.number]:
                rng = np.random.default_rng([seed, self.number, place])
                rows = row_order(domain.labels, order, rng)[:STREAM_ROWS]
                yield Domain(domain.name, domain.features[rows], domain.labels[rows])

    def _source_domains(self) -> list[Domain]:
        found = domains(self.data, self.suite)
        return [found[place] for place in ALL_SUITES[self.suite].sources[self.number]]


def held_out(suite: str, root: Path = HELD_OUT) -> Path:
    """The folder of what was trained without the suite's fold; the package's if it is in none."""
    numbers = [number for number, fold in enumerate(FOLDS, 1) if suite in fold]
    return root / f"without-fold-{numbers[0]}" if numbers else TRAINED


_learned = cache(LearnedAlignment)


def fleets(data: Path, *suites: str) -> list[Fleet]:
    return [Fleet(data, name, n) for name in suites for n in range(len(ALL_SUITES[name].sources))]


def messages(rows: int) -> Iterator[slice]:
    return (slice(start, start + MESSAGE_ROWS) for start in range(0, rows, MESSAGE_ROWS))


def probabilities(adapter: Adapter, rows: Matrix) -> Matrix:
    """Each message is answered, and only then learned from."""
    replies = []
    for message in messages(len(rows)):
        replies.append(adapter.predict_proba(rows[message]))
        adapter.partial_fit(rows[message])
    return np.concatenate(replies)


def answers(adapter: Adapter, rows: Matrix) -> Indices:
    return np.array(adapter.classes)[probabilities(adapter, rows).argmax(1)]


def answers_with_copies(adapter: Adapter, rows: Matrix, rng: np.random.Generator) -> Indices:
    """Each row is answered, and then learned from as a message of near-copies, as a tracker's."""
    noise, replies = NOISE * rows.std(0), []
    for row in rows:
        replies.append(adapter.predict(row[None])[0])
        adapter.partial_fit((row + noise * rng.normal(size=(COPIES, len(row)))).astype(np.float32))
    return np.array(replies)


def accuracy(predicted: Indices, labels: Indices) -> float:
    return 100 * float(np.mean(predicted == labels))


def recall(predicted: Indices, labels: Indices) -> float:
    """The mean over classes, in percent; NaN if no class has enough rows."""
    rows, right = np.bincount(labels), np.bincount(labels, predicted == labels)
    scored = rows >= SCORED_CLASS_ROWS
    return 100 * float(np.mean(right[scored] / rows[scored])) if scored.any() else np.nan
