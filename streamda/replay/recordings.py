"""A recording's playback, with the labels that score it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import Struct

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.examples import Examples
from streamda.arrays import Indices, Mask
from streamda.files.labels import Label
from streamda.files.recording import UNLABELLED, Recording
from streamda.model.source import SourceModel
from streamda.replay.playback import Playback, PlaybackSettings, play, second_half


class Effect(Struct, frozen=True, omit_defaults=True):
    """A recording's accuracy without and with a review's labels, or a refit on other streams."""

    labels: int  # A review has fewer than were asked for, if the file has none for a chosen row.
    accuracy_without: float
    accuracy_with: float
    gain: float
    cameras: int | None = None  # that the refit learned from


@dataclass(frozen=True, eq=False)
class Replay(Playback):
    name: str
    labels: list[Label]  # as the file spells them
    truth: Indices  # −1 without a label; one past the source's classes for any other class
    notes: list[str]
    review: Effect | None
    examples: Examples | None = None  # what it could teach a refit, at its last row
    refit: Effect | None = None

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
    review: int | None = None,
    examples: int = 0,
) -> Replay:
    """`feedback` is the share of the labels that the adapter gets, each after its row's answer.

    With `review`, the rows are played a second time, and that many are labelled halfway.
    Up to so many `examples` are kept of the last play, for a refit.
    """
    classes = model.classes.tolist()
    truth = recording.class_numbers(classes)
    told = recording.feedback(classes, feedback)
    adapters: list[Adapter] = []  # of each play, as its last row left it
    playing = partial(
        play,
        model,
        recording.features,
        settings,
        feedback=told,
        advance=advance,
        at_end=adapters.append,
    )
    played = playing()
    strangers = int(np.count_nonzero(truth == len(classes)))
    notes = [*recording.notes, *_remarks(played, settings, strangers)]
    reviewed = (
        _review(playing, played, recording.labels_as(classes), truth, review) if review else None
    )
    if review and not reviewed:
        notes.append("not reviewed: its second half has no labels to score")
    return Replay(
        **vars(played),
        name=name,
        labels=recording.labels,
        truth=truth,
        notes=notes,
        review=reviewed,
        examples=adapters[-1].examples(model, examples) if examples else None,
    )


def _review(
    playing: Callable[..., Playback], played: Playback, labels: list[Label], truth: Indices, n: int
) -> Effect | None:
    """Scores the second half of a recording, without and with labels chosen in its first."""
    scored = second_half(len(truth))
    without = accuracy(played.adapted[scored], truth[scored])
    if without is None:
        return None
    answers: dict[str, Label] = {}

    def answer(adapter: Adapter) -> None:
        answers.update((item.ref, labels[int(item.ref)]) for item in adapter.review(n))
        adapter.label(answers)

    with_labels = accuracy(playing(halfway=answer).adapted[scored], truth[scored]) or 0.0
    given = sum(label is not None for label in answers.values())
    return Effect(given, without, with_labels, with_labels - without)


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
        yield f"the feed was {played.status.feed} at the end, so its rows were not being adapted to"
    if settings.tune_every and not played.tunings:
        yield f"never tuned: none was due, with --tune-every {settings.tune_every}"
    yield from played.failed_tunings
