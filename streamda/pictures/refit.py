"""Trains the next backbone on the source and a fleet's pictures, and judges it on labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Indices, Mask
from streamda.client.records import KeptPicture
from streamda.dann.job import Pixels
from streamda.inputs import Label
from streamda.model.source import SourceModel
from streamda.model.source_file import RefitVerdict
from streamda.pictures.backbone.loading import backbone_for
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.refs import PictureFolder
from streamda.pictures.samples import Pictures, numbered, room_for, source_classes
from streamda.records.classes import ClassList
from streamda.refitting.judgement import FEWEST_LABELS, Comparison, Judgement, to_hold_out_apart
from streamda.refitting.pool import FEWEST_OF_CLASS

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

    def __init__(
        self,
        old: SourceModel,
        classes: ClassList,
        start: Backbone,
        folder: PictureFolder,
        cameras: int,
    ) -> None:
        self._old, self._classes, self._start, self._folder = old, classes, start, folder
        self._most = max(room_for(start) // max(cameras, 1), 1)
        frozen = old.extractor == str(start.extractor)  # Its file may be known only to `start`.
        self._backbone = start if frozen else backbone_for(old.extractor, carried=old.backbone)
        self.examples: list[Example] = []
        self.missing: dict[str, list[str]] = {}
        self.classless = 0

    def add(self, camera: str, kept: Sequence[KeptPicture], refs: Sequence[str]) -> None:
        """Take the newest labels of the listed classes, and an even spread of the other refs."""
        classes, labelled = self._classes, {x.ref for x in kept if x.labelled}
        usable = sorted((x for x in kept if x.label in classes.meant), key=lambda x: x.time or 0)
        self.classless += sum(x.label is not None for x in kept) - len(usable)
        found, seen = [], []
        # File names give the order in which the pictures were taken.
        for row in sorted(usable[-self._most :], key=lambda x: x.ref.rpartition("/")[2]):
            if picture := self._folder.read_kept(camera, row):
                label = classes.for_model(classes.meant[row.label])
                facts = label, row.time or 1.0, row.origin == "chosen"
                found.append(Example(camera, self._start.resize(picture), *facts))
                seen.append(self._backbone.resize(picture))
            else:
                self.missing.setdefault(camera, []).append(row.ref)
        answers = self._old.predict(self._backbone.embed(seen)).tolist() if seen else []
        for example, answer in zip(found, map(classes.for_model, answers), strict=True):
            self.examples.append(example._replace(was_right=answer == example.label))
        for ref in refs[:: 1 + len(refs) // self._most]:
            if ref not in labelled and (picture := self._folder.read(camera, ref)):
                self.examples.append(Example(camera, self._start.resize(picture)))

    def learnable(self) -> list[Example]:
        """The examples, without those of a class that has too few and that the source lacks."""
        counts = Counter(each.label for each in self.examples)
        known = {None, *source_classes(self._old, self._classes)}
        return [x for x in self.examples if x.label in known or counts[x.label] >= FEWEST_OF_CLASS]


def trained_refit(
    old: SourceModel, classes: ClassList, examples: Sequence[Example], train: Train
) -> tuple[SourceModel, Judgement]:
    """Train on all examples, after two trials that each miss half of the labels and are scored.

    Only labels that the old backbone was not trained on are scored, since the others flatter it.
    """
    cameras, pixels, labels, times, chosen, was_right = map(np.array, zip(*examples, strict=True))
    of_source, of_old = source_classes(old, classes), set(map(classes.for_model, classes.outputs))
    known, in_source = (np.array([x.label in xs for x in examples]) for xs in (of_old, of_source))
    scored = times > (old.refit_verdict.labels_until if old.refit_verdict else 0)
    scored &= np.sum(scored & known) >= FEWEST_LABELS
    (folds, whole), numbers = held_out_folds(cameras, scored), numbered(list(map(repr, labels)))
    apart = to_hold_out_apart(folds, numbers, scored & ~in_source)
    folds[apart], whole[np.isin(numbers, numbers[apart])] = 1 - folds[apart], False
    right = np.zeros_like(scored)

    def pictures(among: Mask) -> Pictures:
        return Pictures(pixels[among], labels[among].tolist(), cameras[among].tolist())

    def compared(among: Mask) -> Comparison | None:
        return Comparison.on(among & scored, numbers, was_right, right)

    for fold in np.unique(folds[scored]).tolist():
        trial = train(pictures(folds != fold), f"Trial {fold + 1} of 2")
        backbone = backbone_for(trial.extractor, carried=trial.backbone)
        held = scored & (folds == fold)
        right[held] = trial.predict(backbone.embed(list(pixels[held]))) == labels[held]
    new = train(pictures(np.ones_like(scored)), "Training")
    judgement = Judgement(
        source=Comparison(len(new.sample), _own_accuracy(old), _own_accuracy(new), 0.0),
        cameras=compared(whole),
        labels=compared(scored),
        unchosen=compared(~chosen),
        known=compared(known),
        added=compared(~known),
        lost=tuple(sorted(of_old.difference(new.classes.tolist()))),
    )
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
    """A model's accuracy on the training rows that it holds, where a failed training shows."""
    return float(np.mean(model.logits(model.sample).argmax(1) == model.sample_labels))
