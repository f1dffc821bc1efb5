"""A source model with a backbone that was trained on its pictures, here or on a Dask cluster."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamda.adaptation.settings import Setting
from streamda.daemon.cluster_job import on_cluster
from streamda.dann.job import BackboneJob, Examples
from streamda.dann.trainer import run
from streamda.dann.worker import NICENESS
from streamda.extras import PICTURES, install_command, torch_installed
from streamda.jobs import Advance
from streamda.model.bar import Bar
from streamda.model.graphs import cut
from streamda.model.scores import spread
from streamda.model.source import SAMPLE_ROWS, SourceModel, even_sample
from streamda.pictures.backbone import builtin
from streamda.pictures.backbone.extractor import Extractor
from streamda.pictures.backbone.loading import SMALL, Choice, backbone_for, load_onnx, open_backbone
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.samples import Pictures, numbered

TEST_STEPS, STEPS = 100, 200  # before `fit`'s test, and after it


class Training(NamedTuple):
    """The user's options for training a backbone."""

    seed: int = 0
    dask: str | None = None  # the address of a scheduler on whose cluster to train
    setting: Setting = "closed"  # which classes the cameras' pictures may show
    report: Advance = lambda *progress: None


def lower_priority() -> None:
    """Let a daemon and `watch` on this machine go first. Threads that start later inherit it."""
    if hasattr(os, "nice"):  # Windows lacks it.
        os.nice(NICENESS)


def check_torch(how: str = "with `fit --no-train`") -> None:
    if not torch_installed():
        raise ValueError(
            f"training a backbone needs torch: run `{install_command(*PICTURES)}`. With a "
            "backbone that is an ONNX file or is already exported on this machine, you can instead "
            f"train on a cluster with --dask, or keep it frozen {how}"
        )


def starting_backbone(model: SourceModel, given: str | None = None) -> Backbone:
    """Open the pretrained backbone from which this model's next one is trained."""
    if not model.pictures:
        raise ValueError(
            "the source model does not record its source pictures; fit it on them again with "
            "`streamda fit --train`"
        )
    start = Extractor.parse(model.pictures.start)
    if start and start.name == builtin.NAME:  # which has no weights to train
        small = Choice(given) if given else SMALL
        return open_backbone(replace(small, range=start.preprocessing.range))
    return backbone_for(model.pictures.start, given)


def train_model(
    start: Backbone,
    source: Pictures,
    fleet: Pictures | None,
    training: Training,
    like: SourceModel,
    more_steps: int | None = None,
) -> SourceModel:
    """Train a backbone on the source and on cameras' pictures, and fit a classifier on it.

    A camera's label may have a class that the source lacks, which the model gains. Since training
    has seen every labelled picture, none is left to measure accuracy and confidence. Those are
    taken from `like`: the test's model, or the one that is refitted. With `more_steps`, training
    goes on from the test's backbone.
    """
    steps = TEST_STEPS + STEPS if more_steps is None else more_steps
    earlier = None if more_steps is None else like.backbone
    model, _ = fitted(start, source, fleet, training, steps, earlier, final=True)
    factor = spread(like.logits(like.sample)) / spread(model.logits(model.sample))
    return replace(calibrated(model, factor, like.accuracy, like.bar), pictures=like.pictures)


def calibrated(model: SourceModel, factor: float, accuracy: float, bar: Bar) -> SourceModel:
    """Multiply a model's logits by `factor`, and give it the figures from held-out pictures."""
    weights, bias = factor * model.weights, factor * model.bias
    return replace(model, weights=weights, bias=bias, accuracy=accuracy, held_out_bar=bar)


def fitted(
    start: Backbone,
    source: Pictures,
    fleet: Pictures | None,
    training: Training,
    steps: int,
    earlier: bytes | None = None,
    final: bool = False,
) -> tuple[SourceModel, Backbone]:
    """Train a backbone, and fit on it a model whose accuracy and confidence are still too high."""
    fleet = fleet or Pictures(source.pixels[:0], [], [])
    pixels, cameras = np.concatenate([source.pixels, fleet.pixels]), source.cameras + fleet.cameras
    classes = sorted(set[Any](source.labels + fleet.labels) - {None})
    numbers = {label: number for number, label in enumerate(classes)}
    labels = np.array([numbers.get(label, -1) for label in source.labels + fleet.labels])
    preprocessing = start.extractor.preprocessing
    inputs = pixels[..., ::-1].copy() if preprocessing.blue_first else pixels
    domains = np.r_[np.zeros(len(source.labels), int), 1 + numbered([*fleet.cameras])]
    examples = Examples(inputs, labels, domains, training.setting)
    graph = earlier or cut(load_onnx(str(start.path), None)[0], [start.output]).SerializeToString()
    if steps or final:
        job = BackboneJob(graph, preprocessing.statistics, examples, steps, final, training.seed)
        training.report(0, steps)
        dask = training.dask
        graph = on_cluster(dask, partial(run, job)) if dask else run(job, training.report)
    extractor = str(Extractor.of_trained(graph, preprocessing))
    backbone, known = backbone_for(extractor, carried=graph), np.flatnonzero(labels >= 0)
    vectors = backbone.embed([pixels[row] for row in known])
    names, groups = np.array(classes)[labels[known]], [cameras[row] for row in known]
    model = SourceModel.fit(vectors, names, groups=groups, extractor=extractor)
    if len(known) > len(source.labels):  # A refit on vectors must not start from cameras' rows.
        own = even_sample(labels[: len(source.labels)], SAMPLE_ROWS)
        first = model.standardise(vectors[own]).astype(np.float16)
        model = replace(model, first_sample=first, first_labels=labels[own])
    return replace(model, backbone=graph), backbone
