"""Trains the next backbone on the source and the cameras' crops, and judges it on labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Indices, Mask
from streamda.dann.job import Pixels
from streamda.fleet.refit import FleetSample
from streamda.inputs import Label
from streamda.model.source import SourceModel
from streamda.model.source_file import Comparison, RefitVerdict
from streamda.pictures import samples, training
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.refs import PictureFolder
from streamda.pictures.samples import Pictures, numbered, source_classes
from streamda.records.classes import ClassList
from streamda.refitting import judgement
from streamda.refitting.fleet import Refit
from streamda.refitting.pool import FEWEST_OF_CLASS
from streamda.refitting.screening import ARBITRARY, is_arbitrary
from streamda.wire.messages import Refusal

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
    """Return the trial that must not see each picture, or −1, and whether its camera is held out.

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
    """Return a model's accuracy on the training rows that it holds, to show a failed training."""
    return float(np.mean(model.logits(model.sample).argmax(1) == model.sample_labels))


def refit_backbone(
    fleet: FleetSample,
    crops: Path,
    folders: Sequence[Path] = (),
    backbone: str | None = None,
    how: training.Training = training.Training(),
) -> Refit:
    """Train and judge the next backbone on the source's pictures and the cameras' `crops`.

    `folders` and `backbone` name the source pictures and `fit`'s network, if they have moved.
    A camera that the old backbone serves badly has most to teach, so its health is no test here.
    """
    if not how.dask:
        training.check_torch("by leaving out --pictures")
    training.lower_priority()
    old, classes, progress = fleet.model, fleet.classes, fleet.progress
    start, folder = training.starting_backbone(old, backbone), PictureFolder(crops)
    is_frozen = old.extractor == str(start.extractor)  # Its file may be known only to `start`.
    served = start if is_frozen else backbone_for(old.extractor, carried=old.backbone)
    source = samples.source_pictures(old, classes, start, folders)
    most = max(samples.room_for(start) // max(len(fleet.cameras), 1), 1)
    examples, left_out = list[Example](), {}

    def read(camera: str) -> None:
        """Take the camera's newest labels, and an even spread of its other pictures."""
        kept, missing = fleet.client.kept(camera), []
        usable = sorted((x for x in kept if x.label in classes.meant), key=lambda x: x.time or 0)
        # File names give the order in which the pictures were taken.
        for row in sorted(usable[-most:], key=lambda x: x.ref.rpartition("/")[2]):
            if picture := folder.read_kept(camera, row):
                label = classes.for_model(classes.meant[row.label])
                answer = old.predict(served.embed([served.resize(picture)])).item()
                facts = row.time or 1.0, row.origin == "chosen", classes.for_model(answer) == label
                examples.append(Example(camera, start.resize(picture), label, *facts))
            else:
                missing.append(row.ref)
        if missing:
            progress.say(
                f"{camera}: {len(missing):,} label(s) have no readable picture, such as "
                f"{missing[0]}. They are kept, but a new backbone cannot use them."
            )
        labelled = {row.ref for row in kept if row.labelled}
        refs = [] if fleet.cameras[camera].trouble else fleet.client.refs(camera)
        for ref in refs[:: 1 + len(refs) // most]:
            if ref not in labelled and (picture := folder.read(camera, ref)):
                examples.append(Example(camera, start.resize(picture)))

    def train(pictures: samples.Pictures, title: str) -> SourceModel:
        with progress.counting(title) as report:
            return training.train_model(start, source, pictures, how._replace(report=report), old)

    with progress.counting("Reading pictures", len(fleet.cameras)) as advance:
        for name, sample in fleet.cameras.items():
            found = len(examples)
            if is_arbitrary(old, sample, classes):
                left_out[name] = ARBITRARY
            else:
                with suppress(Refusal):  # It has failed, or was forgotten meanwhile.
                    read(name)
                if len(examples) == found:
                    left_out[name] = sample.trouble or f"its refs lead to no picture in {crops}"
            advance(1)
    where = f"are sent to the cluster at {how.dask}" if how.dask else "stay on this machine"
    progress.say(
        *(f"Skipped {file}: {why}" for file, why in folder.damaged.items()),
        f"Training on {len(source.labels):,} source pictures and {len(examples):,} of the "
        f"cameras', which {where}. The model will hold no picture, but is shaped by them all.",
    )
    return trained_refit(old, classes, examples, train)._replace(left_out=left_out)
