"""Trains the next backbone on the source and a fleet's pictures, and judges it on labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Indices, Mask
from streamda.dann.job import Pixels
from streamda.inputs import Label
from streamda.model.source import SourceModel
from streamda.model.source_file import Comparison, RefitVerdict
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.samples import Pictures, numbered, source_classes
from streamda.records.classes import ClassList
from streamda.refitting import judgement
from streamda.refitting.fleet import Refit
from streamda.refitting.pool import FEWEST_OF_CLASS

MARGIN = 2  # standard errors that it must gain, since two trainings also differ by chance

Train = Callable[[Pictures, str], SourceModel]  # on the source and these pictures, under a title


class Example(NamedTuple):
    """One picture of a camera. All fields after `pixels` are about its label, if it has one."""

    camera: str
    pixels: Pixels  # at the size of the backbone that is trained
    label: Label | None = None
    time: float = 0.0
    chosen: bool = False  # whether a review chose it because the old model found it hard
    was_right: bool = False  # whether the old model gives that label


def trained_refit(
    old: SourceModel, classes: ClassList, examples: Sequence[Example], train: Train
) -> Refit:
    """Train on all examples, after two trials that each miss half of the labels and are scored.

    Only labels that the old backbone was not trained on are scored, since the others flatter it.
    """
    of_source, of_old = source_classes(old, classes), set(map(classes.for_model, classes.outputs))
    counts = Counter(each.label for each in examples)
    too_rare = {label for label in counts if counts[label] < FEWEST_OF_CLASS} - {None, *of_source}
    if not (examples := [each for each in examples if each.label not in too_rare]):
        raise ValueError("no camera's ref leads to a picture; give --pictures `watch`'s crops")
    cameras, pixels, labels, times, chosen, was_right = map(np.array, zip(*examples, strict=True))
    known, in_source = (np.array([x.label in xs for x in examples]) for xs in (of_old, of_source))
    scored = times > (old.refit_verdict.labels_until if old.refit_verdict else 0)
    scored &= np.sum(scored & known) >= judgement.FEWEST_LABELS
    (folds, whole), numbers = _folds(cameras, scored), numbered(list(map(repr, labels)))
    apart = judgement.to_hold_out_apart(folds, numbers, scored & ~in_source)
    folds[apart], whole[np.isin(numbers, numbers[apart])] = 1 - folds[apart], False

    def pictures(among: Mask) -> Pictures:
        return Pictures(pixels[among], labels[among].tolist(), cameras[among].tolist())

    right = np.zeros_like(scored)
    for fold in np.unique(folds[scored]).tolist():
        trial = train(pictures(folds != fold), f"Trial {fold + 1} of 2")
        backbone = backbone_for(trial.extractor, carried=trial.backbone)
        held = scored & (folds == fold)
        right[held] = trial.predict(backbone.embed(list(pixels[held]))) == labels[held]
    new = train(pictures(np.ones_like(scored)), "Training")

    parts = {
        "held-out labels": scored,
        "held-out cameras": whole,
        "rows not chosen as hard": ~chosen,
    }
    scores = judgement.compare_parts(numbers, was_right, right, parts, known)
    scores[judgement.ON_SOURCE] = Comparison(len(new.sample), _accuracy(old), _accuracy(new), 0.0)
    verdict = judgement.decide(scores, of_old.difference(new.classes.tolist()), MARGIN)
    judged = RefitVerdict(*verdict, old.fingerprint, float(times.max()), scores)
    told = sum(each.label is not None for each in examples)
    return Refit(replace(new, refit_verdict=judged), judged, len(set(cameras)), told, {})


def _folds(cameras: NDArray[np.str_], scored: Mask) -> tuple[Indices, Mask]:
    """The trial that must not see each picture, or −1; and whether its whole camera is held out.

    Every second camera with labels to score is held out whole, by each trial in turn. Of any other
    camera, one trial misses the first half of those labels, and the other trial the second half.
    """
    folds, whole = np.full(len(cameras), -1), np.zeros(len(cameras), np.bool_)
    for number, camera in enumerate(np.unique(cameras[scored])):
        if number % 2:
            folds[cameras == camera], whole[cameras == camera] = number // 2 % 2, True
        else:
            places = np.flatnonzero(scored & (cameras == camera))
            folds[places] = np.arange(len(places)) >= len(places) / 2
    return folds, whole


def _accuracy(model: SourceModel) -> float:
    """A model's accuracy on the training rows that it holds, where a failed training shows."""
    return float(np.mean(model.logits(model.sample).argmax(1) == model.sample_labels))
