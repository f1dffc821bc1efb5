"""A refit from start to end: screen the cameras, pool their rows, fit, and judge."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.examples import Examples
from streamda.arrays import Indices
from streamda.model.source import SourceModel
from streamda.model.source_file import Comparison, RefitVerdict
from streamda.records.classes import Changes, ClassList
from streamda.refitting import judgement
from streamda.refitting.fit import PoolHead, fit_pool, head_of, model_around
from streamda.refitting.pool import SOURCE, Pool, pooled, quota
from streamda.refitting.screening import left_out

Adapters = Iterable[Adapter] | Mapping[str, Adapter]
FOLDS, MANY = 4, 64  # folds of cameras to judge by, but two for more labelled cameras than MANY


class Refit(NamedTuple):
    model: SourceModel
    judgement: RefitVerdict  # which the model holds too
    cameras: int  # that it learned from
    labels: int
    left_out: dict[str, str]  # the other cameras, each with the reason


class NothingToLearn(ValueError):
    """No camera has rows that a refit can trust."""


def refit(model: SourceModel, adapters: Adapters) -> SourceModel:
    """Fit the next source model to the adapters' rows and labels. No adapter is changed.

    It warns unless labels show the new model to be better. The model keeps that verdict and its
    figures as `refit_verdict`, which `streamda rollout` checks.
    """
    new, judged, *_ = judged_refit(model, examples_of(model, adapters))
    if judged.verdict != "better":
        warnings.warn(f"the new model is {judged.verdict}: {judged.reason}", stacklevel=2)
    return new


def examples_of(model: SourceModel, adapters: Adapters) -> dict[str, Examples]:
    """Return a bounded sample of each camera, by its name or else by its number from 0."""
    named = dict(adapters.items() if isinstance(adapters, Mapping) else enumerate(adapters))
    return {str(name): each.examples(model, quota(len(named))) for name, each in named.items()}


def judged_refit(old: SourceModel, cameras: Mapping[str, Examples], changes: Changes = ()) -> Refit:
    """Fit and judge the next model. Its classes follow the `changes`, if it has rows of each."""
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
    lost = [classes.names[label] for label in np.setdiff1d(before.labels, new.labels)]
    source, scores = pool.only(pool.cameras == SOURCE), _held_out_scores(old, before, pool)
    rights = (head.answers(source) == source.labels for head in (before, new))
    scores[judgement.ON_SOURCE] = judgement.compare(source.labels, *rights)
    until = old.refit_verdict.labels_until if old.refit_verdict else 0.0
    judged = RefitVerdict(*judgement.decide(scores, lost), old.fingerprint, until, scores)
    model = replace(model_around(new, old, used, classes.names), refit_verdict=judged)
    labels = int(np.sum(pool.told & (pool.cameras != SOURCE)))
    return Refit(model, judged, len(cameras) - len(refused), labels, refused)


def _held_out_scores(old: SourceModel, before: PoolHead, pool: Pool) -> dict[str, Comparison]:
    """Score each label by a head that was fitted without its fold, if there are enough labels."""
    folds, known = _folds(pool), np.isin(pool.labels, before.labels)
    scored, answers = pool.told & (folds >= 0), np.zeros_like(pool.labels)
    if np.sum(scored & known) < judgement.FEWEST_LABELS:
        return {}
    for fold in np.unique(folds[scored]):
        trial, _ = fit_pool(old, before.labels, pool.only(folds != fold))
        answers[folds == fold] = trial.answers(pool.only(folds == fold))
    rights = before.answers(pool) == pool.labels, answers == pool.labels
    return judgement.compare_parts(pool.labels, *rights, {"held-out cameras": scored}, known)


def _folds(pool: Pool) -> Indices:
    """Return each row's fold, or −1. Only labelled cameras are held out, and never a lone one."""
    fleet = pool.cameras != SOURCE
    of_camera = np.full(pool.cameras.max() + 1, -1)
    if np.ptp(pool.cameras[fleet]):
        labelled = np.unique(pool.cameras[fleet & pool.told])
        of_camera[labelled] = np.arange(len(labelled)) % (2 if len(labelled) > MANY else FOLDS)
    folds: Indices = of_camera[pool.cameras]
    folds[judgement.to_hold_out_apart(folds, pool.labels, pool.beyond_source)] = FOLDS
    return folds
