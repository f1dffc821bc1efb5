"""A recording's playback, with the labels that score it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamda.arrays import Indices, Mask
from streamda.files.labels import Label
from streamda.files.recording import UNLABELLED, Recording
from streamda.model.source import SourceModel
from streamda.replay.playback import Playback, PlaybackSettings, play


@dataclass(frozen=True, eq=False)
class Replay(Playback):
    name: str
    labels: list[Label]  # as the file spells them
    truth: Indices  # −1 without a label; one past the source's classes for any other class
    notes: list[str]

    @property
    def labelled(self) -> Mask:
        return np.not_equal(self.truth, UNLABELLED)


def replay_recording(
    model: SourceModel,
    recording: Recording,
    settings: PlaybackSettings,
    name: str,
    feedback: float,
    advance: Callable[[int], object],
) -> Replay:
    """`feedback` is the share of the labels that the adapter gets, each after its row's answer."""
    classes = model.classes.tolist()
    truth = recording.class_numbers(classes)
    told = recording.feedback(classes, feedback)
    played = play(model, recording.features, settings, feedback=told, advance=advance)
    strangers = int(np.count_nonzero(truth == len(classes)))
    notes = [*recording.notes, *_remarks(played, settings, strangers)]
    return Replay(**vars(played), name=name, labels=recording.labels, truth=truth, notes=notes)


def accuracy(answers: Indices, truth: Indices) -> float | None:
    """Over the rows that have a label."""
    labelled = truth != UNLABELLED
    return float(np.mean(answers[labelled] == truth[labelled])) if labelled.any() else None


def _remarks(played: Playback, settings: PlaybackSettings, strangers: int) -> Iterator[str]:
    """What a reader must know to take the figures rightly."""
    if strangers:
        verdict = "right only if called unknown" if settings.adapter.setting == "open" else "wrong"
        yield f"rows of a class that the model lacks count as {verdict}: {strangers:,}"
    if played.status.feed != "ok":
        yield f"the feed was {played.status.feed} at the end, so nothing was being learned"
    if settings.tune_every and not played.tunings:
        yield f"never tuned: none was due, with --tune-every {settings.tune_every}"
    yield from played.failed_tunings
