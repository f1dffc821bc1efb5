"""A refit from start to end: screen the cameras, pool their rows, fit, and judge."""

import pickle
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.examples import Examples
from streamda.arrays import Indices
from streamda.model.source import SourceModel
from streamda.model.source_file import RefitVerdict
from streamda.records.classes import Changes, ClassList
from streamda.refitting.fit import PoolHead, fit_pool, head_of, model_around
from streamda.refitting.judgement import (
    FEWEST_LABELS,
    Comparison,
    Judgement,
    to_hold_out_apart,
)
from streamda.refitting.pool import SOURCE, Pool, pooled, quota
from streamda.refitting.screening import left_out

Adapters = Iterable[Adapter] | Mapping[str, Adapter]
FOLDS, MANY = 4, 64  # folds of cameras to judge by, but two for more labelled cameras than MANY


class Refit(NamedTuple):
    model: SourceModel
    judgement: Judgement
    cameras: int  # that it learned from
    labels: int
    left_out: dict[str, str]  # the other cameras, each with the reason
    notes: tuple[str, ...] = ()  # for a user: what it has learned from, and what it has left out


class NothingToLearn(ValueError):
    """No camera has rows that a refit can trust."""


def refit(model: SourceModel, adapters: Adapters) -> SourceModel:
    """The next source model, from what these cameras have seen and been told. None is changed.

    It warns unless labels show the new model to be better. The model keeps that verdict as its
    `refit_verdict`, which `streamda rollout` checks. `judged_refit` gives the figures.
    """
    result = judged_refit(model, examples_of(model, adapters))
    if (verdict := result.judgement.verdict) != "better":
        warnings.warn(f"the new model is {verdict}: {result.judgement.reason}", stacklevel=2)
    return result.model


def examples_of(model: SourceModel, adapters: Adapters) -> dict[str, Examples]:
    """A bounded sample of each camera, by its name or else by its number from 0."""
    named = dict(adapters.items() if isinstance(adapters, Mapping) else enumerate(adapters))
    return {str(name): each.examples(model, quota(len(named))) for name, each in named.items()}


def judged_refit(old: SourceModel, cameras: Mapping[str, Examples], changes: Changes = ()) -> Refit:
    """The next model has the classes as these `changes` leave them, if it has rows of each."""
    classes = ClassList(old.classes.tolist(), changes)
    refused = left_out(old, cameras, classes)
    names = [name for name in cameras if name not in refused]
    pool = pooled(old, [cameras[name] for name in names], classes)
    for number in np.setdiff1d(np.arange(len(names)), pool.cameras - 1):
        refused[names[number]] = "its rows are too far from the source's, or of other classes"
    if len(refused) == len(cameras):
        why = "".join(f"; {name}: {reason}" for name, reason in list(refused.items())[:3])
        raise NothingToLearn(f"there is no camera to learn from{why}")
    if not np.ptp(pool.labels):
        raise NothingToLearn("only one class has rows to learn from; label some of another")

    before = PoolHead(head_of(old), np.array(classes.numbers(classes.outputs)))
    new, used = fit_pool(old, before.labels, pool)
    lost = tuple(classes.names[label] for label in np.setdiff1d(before.labels, new.labels))
    judgement = _judged(old, before, new, pool)._replace(lost=lost)
    labels_until = old.refit_verdict.labels_until if old.refit_verdict else 0.0
    verdict = RefitVerdict(judgement.verdict, judgement.reason, old.fingerprint, labels_until)
    return Refit(
        replace(model_around(new, old, used, classes.names), refit_verdict=verdict),
        judgement,
        cameras=len(cameras) - len(refused),
        labels=int(np.sum(pool.told & (pool.cameras != SOURCE))),
        left_out=refused,
    )


def pickled_refit(job: Any) -> bytes:
    """`judged_refit` as work for a trainer: a job is its arguments, and a result is bytes."""
    return pickle.dumps(judged_refit(*job))


def _judged(old: SourceModel, before: PoolHead, new: PoolHead, pool: Pool) -> Judgement:
    """Each label is scored by a head that was fitted without its fold."""
    source, folds = pool.only(pool.cameras == SOURCE), _folds(pool)
    rights = (each.answers(source) == source.labels for each in (before, new))
    on_source, held = Comparison.of(source.labels, *rights), pool.told & (folds >= 0)
    told, answers = pool.only(held), np.zeros_like(pool.labels)
    if (known := np.isin(told.labels, before.labels)).sum() < FEWEST_LABELS:
        return Judgement(on_source, None)
    for fold in np.unique(folds[held]):
        trial, _ = fit_pool(old, before.labels, pool.only(folds != fold))
        answers[folds == fold] = trial.answers(pool.only(folds == fold))
    scored = told.labels, before.answers(told) == told.labels, answers[held] == told.labels
    of_known, of_added = (Comparison.on(among, *scored) for among in (known, ~known))
    return Judgement(on_source, Comparison.of(*scored), known=of_known, added=of_added)


def _folds(pool: Pool) -> Indices:
    """Each row's fold, or −1. Only cameras with labels are held out, and never the only camera."""
    fleet = pool.cameras != SOURCE
    of_camera = np.full(pool.cameras.max() + 1, -1)
    if np.ptp(pool.cameras[fleet]):
        labelled = np.unique(pool.cameras[fleet & pool.told])
        of_camera[labelled] = np.arange(len(labelled)) % (2 if len(labelled) > MANY else FOLDS)
    folds: Indices = of_camera[pool.cameras]
    folds[to_hold_out_apart(folds, pool.labels, pool.beyond_source)] = FOLDS
    return folds
