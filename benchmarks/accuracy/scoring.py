"""Plays every stream of one row of the table, in one variant, and scores the answers."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.ablations import ABLATIONS
from benchmarks.accuracy.published import PublishedAlignment
from harness.suites import domains, score, streams
from streamda import SourceModel
from streamda.arrays import Indices, Mask, Vector
from streamda.replay.playback import PlaybackSettings, play

LABELS_A_CLASS = 3
TUNE_EVERY = 256
BINS = 15


class Variant(NamedTuple):
    without: str | None = None
    labels: bool = False
    tuning: bool = False
    published: bool = False


class Result(NamedTuple):
    """One stream. Scores and calibration errors are in percent."""

    rows: int
    frozen: float
    adapted: float
    frozen_calibration: float = np.nan
    calibration: float = np.nan
    tunings: int = 0
    promotions: int = 0


def results(data: Path, suite: str, order: str, seeds: int, variant: Variant) -> list[Result]:
    found = []
    with ABLATIONS[variant.without]() if variant.without else nullcontext():
        for seed in range(1 if order == "recorded" else seeds):
            for source, (_, rows, labels) in streams(data, suite, order, seed):
                model = _model(data, suite, source.name)
                if variant.published:
                    frozen = model.predict(rows)
                    answers = frozen, _peer(data, suite, source.name).predict(rows, frozen)
                    found.append(Result(len(rows), *(score(a, labels, order) for a in answers)))
                else:
                    found.append(_played(model, rows, labels, order, variant))
    return found


def _played(model: SourceModel, rows, labels: Indices, order: str, variant: Variant) -> Result:
    settings = PlaybackSettings(tune_every=TUNE_EVERY if variant.tuning else None)
    played = play(model, rows, settings, feedback=first_labels(labels) if variant.labels else None)
    return Result(
        len(rows),
        score(played.frozen, labels, order),
        score(played.adapted, labels, order),
        calibration_error(model.predict_proba(rows).max(1), played.frozen == labels),
        calibration_error(played.confidence, played.adapted == labels),
        played.tunings,
        played.status.promotions,
    )


def first_labels(labels: Indices) -> list[int | None]:
    """The first few rows of each class come with their label, once they have been answered."""
    feedback: list[int | None] = [None] * len(labels)
    for label in np.unique(labels).tolist():
        for row in np.flatnonzero(labels == label)[:LABELS_A_CLASS]:
            feedback[row] = label
    return feedback


def calibration_error(confidence: Vector, right: Mask) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return 100 * float(np.abs(np.bincount(bins, confidence - right)).sum()) / len(right)


def _domain(data: Path, suite: str, name: str):
    return next(domain for domain in domains(data, suite) if domain.name == name)


@cache
def _model(data: Path, suite: str, name: str) -> SourceModel:
    return SourceModel.fit(*_domain(data, suite, name)[1:])


@cache
def _peer(data: Path, suite: str, name: str) -> PublishedAlignment:
    return PublishedAlignment(_domain(data, suite, name))
