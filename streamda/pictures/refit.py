"""Trains the next backbone on the source and a fleet's pictures, and judges it on labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Indices, Mask
from streamda.client.records import KeptPicture
from streamda.dann.backbone_job import Pixels
from streamda.inputs import Label
from streamda.model.source import SourceModel
from streamda.model.source_file import RefitVerdict
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.refs import PictureFolder
from streamda.pictures.samples import Pictures, numbered, room_for
from streamda.refitting.judgement import FEWEST_LABELS, Comparison, Judgement

Train = Callable[[Pictures, str], SourceModel]  # on the source and these pictures, under a title


class Example(NamedTuple):
    """One picture of a camera. All fields after `pixels` are about its label, if it has one."""

    camera: str
    pixels: Pixels  # at the size of the backbone that is trained
    label: Label | None = None
    time: float = 0.0
    chosen: bool = False  # whether a review chose it because the old model found it hard
    was_right: bool = False  # whether the old model gives that label


class FleetPictures:
    """Reads a bounded share of each camera's labelled pictures, and of its others.

    `missing` holds, by camera, the refs of labels that have no picture. `classless` counts the
    labels that training cannot use, since they are `unknown` or of a removed class.
    """

    def __init__(self, old: SourceModel, start: Backbone, folder: PictureFolder, cameras: int):
        self._old, self._start, self._folder = old, start, folder
        self._most = max(room_for(start) // max(cameras, 1), 1)
        frozen = old.extractor == str(start.extractor)  # Its file may be known only to `start`.
        self._backbone = start if frozen else backbone_for(old.extractor, carried=old.backbone)
        self.examples: list[Example] = []
        self.missing: dict[str, list[str]] = {}
        self.classless = 0

    def add(self, camera: str, kept: Sequence[KeptPicture], refs: Sequence[str]) -> None:
        """Take the newest labels of the model's classes, and an even spread of the other refs."""
        classes, labelled = set(self._old.classes.tolist()), {x.ref for x in kept if x.labelled}
        usable = sorted((x for x in kept if x.label in classes), key=lambda x: x.time or 0)
        self.classless += sum(x.label is not None for x in kept) - len(usable)
        found, seen = [], []
        # File names give the order in which the pictures were taken.
        for row in sorted(usable[-self._most :], key=lambda x: x.ref.rpartition("/")[2]):
            if picture := self._folder.read_kept(camera, row):
                facts = row.label, row.time or 1.0, row.origin == "chosen"
                found.append(Example(camera, self._start.resize(picture), *facts))
                seen.append(self._backbone.resize(picture))
            else:
                self.missing.setdefault(camera, []).append(row.ref)
        answers = self._old.predict(self._backbone.embed(seen)).tolist() if seen else []
        for example, answer in zip(found, answers, strict=True):
            self.examples.append(example._replace(was_right=answer == example.label))
        for ref in refs[:: 1 + len(refs) // self._most]:
            if ref not in labelled and (picture := self._folder.read(camera, ref)):
                self.examples.append(Example(camera, self._start.resize(picture)))


def trained_refit(
    old: SourceModel, examples: Sequence[Example], train: Train
) -> tuple[SourceModel, Judgement]:
    """Train on all examples, after two trials that each miss half of the labels and are scored.

    Only labels that the old backbone was not trained on are scored, since the others flatter it.
    """
    cameras, pixels, labels, times, chosen, was_right = map(np.array, zip(*examples, strict=True))
    scored = times > (old.refit_verdict.labels_until if old.refit_verdict else 0)
    scored &= scored.sum() >= FEWEST_LABELS
    folds, whole = held_out_folds(cameras, scored)
    right = np.zeros_like(scored)

    def pictures(among: Mask) -> Pictures:
        return Pictures(pixels[among], labels[among].tolist(), cameras[among].tolist())

    def compared(among: Mask) -> Comparison | None:
        if not (among := among & scored).any():
            return None
        return Comparison.of(numbered(labels[among].tolist()), was_right[among], right[among])

    for fold in np.unique(folds[scored]).tolist():
        trial = train(pictures(folds != fold), f"Trial {fold + 1} of 2")
        backbone = backbone_for(trial.extractor, carried=trial.backbone)
        held = scored & (folds == fold)
        right[held] = trial.predict(backbone.embed(list(pixels[held]))) == labels[held]
    new = train(pictures(np.ones_like(scored)), "Training")
    on_source = Comparison(len(new.sample), _own_accuracy(old), _own_accuracy(new), 0.0)
    judgement = Judgement(on_source, compared(whole), compared(scored), compared(~chosen))
    verdict = RefitVerdict(judgement.verdict, judgement.reason, old.fingerprint, float(times.max()))
    return replace(new, refit_verdict=verdict), judgement


def held_out_folds(cameras: NDArray[np.str_], scored: Mask) -> tuple[Indices, Mask]:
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


def _own_accuracy(model: SourceModel) -> float:
    """On the sample of its training rows that it holds. A failed training shows even there."""
    return float(np.mean(model.logits(model.sample).argmax(1) == model.sample_labels))
