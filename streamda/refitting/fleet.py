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
from streamda.refitting.fit import head_of, model_around, pooled_head
from streamda.refitting.judgement import Judgement, judge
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
    """A bounded sample of each. Without names, cameras are numbered from 0."""
    named = dict(adapters.items() if isinstance(adapters, Mapping) else enumerate(adapters))
    return {str(name): each.examples(model, quota(len(named))) for name, each in named.items()}


def judged_refit(old: SourceModel, cameras: Mapping[str, Examples]) -> Refit:
    refused = left_out(old, cameras)
    names = [name for name in cameras if name not in refused]
    pool = pooled(old, [cameras[name] for name in names])
    for number in np.setdiff1d(np.arange(len(names)), pool.cameras - 1):
        refused[names[number]] = "its rows are too far from the source's, or of other classes"
    if len(refused) == len(cameras):
        why = "".join(f"; {name}: {reason}" for name, reason in list(refused.items())[:3])
        raise NothingToLearn(f"there is no camera to learn from{why}")

    folds = _camera_folds(pool)
    without = {
        fold: pooled_head(old, pool.only(folds != fold))
        for fold in np.unique(folds[folds >= 0]).tolist()
    }
    head = pooled_head(old, pool)
    judgement = judge(head_of(old), head, pool, folds, without)
    labels_until = old.refit_verdict.labels_until if old.refit_verdict else 0.0
    verdict = RefitVerdict(judgement.verdict, judgement.reason, old.fingerprint, labels_until)
    return Refit(
        replace(model_around(head, old, pool), refit_verdict=verdict),
        judgement,
        cameras=len(cameras) - len(refused),
        labels=int(np.sum(pool.told & (pool.cameras != SOURCE))),
        left_out=refused,
    )


def pickled_refit(job: Any) -> bytes:
    """`judged_refit` as work for a trainer: a job is its arguments, and a result is bytes."""
    return pickle.dumps(judged_refit(*job))


def _camera_folds(pool: Pool) -> Indices:
    """Each row's fold, or −1. Only cameras with labels are held out, and never the only camera."""
    fleet = pool.cameras != SOURCE
    of_camera = np.full(pool.cameras.max() + 1, -1)
    if np.ptp(pool.cameras[fleet]):
        labelled = np.unique(pool.cameras[fleet & pool.told])
        folds = 2 if len(labelled) > MANY else FOLDS
        of_camera[labelled] = np.arange(len(labelled)) % folds
    assigned: Indices = of_camera[pool.cameras]
    return assigned
