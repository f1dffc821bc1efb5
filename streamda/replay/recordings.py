"""Plays a recording and scores it: as it is, with a review's labels, and after a refit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.arrays import Indices
from streamda.files.labels import Label
from streamda.files.recording import UNLABELLED, Recording
from streamda.model.source import SourceModel
from streamda.replay.playback import Playback, PlaybackSettings, play, second_half

TURNS = 8  # refits at most; a larger fleet leaves out several cameras at a time


@dataclass(eq=False)
class Replay(Playback):
    name: str
    labels: list[Label]  # as the file spells them
    truth: Indices  # −1 without a label; one past the source's classes for any other class
    notes: list[str]  # what a reader must know to take the figures rightly
    review: dict[str, float] | None = None  # this and `refit` are figures from `_effect`
    refit: dict[str, float] | None = None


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
    """Play a recording through an adapter, and keep what is needed to score its answers.

    `feedback` is the share of the labels that the adapter gets, each after its row's answer.
    With `review`, the rows are played a second time, and that many are labelled halfway.
    `examples` is the most rows of the last play to keep for a refit.
    """
    classes = model.classes.tolist()
    truth, told = recording.class_numbers(classes), recording.feedback(classes, feedback)
    playing = partial(play, model, recording.features, settings, feedback=told, advance=advance)
    played = playing(examples=examples)
    notes = list(recording.notes)
    if strangers := np.count_nonzero(truth == len(classes)):
        verdict = "right only if called unknown" if settings.adapter.setting == "open" else "wrong"
        notes.append(f"rows of a class that the model lacks count as {verdict}: {strangers:,}")
    if played.status.feed != "ok":
        notes.append(f"the feed was {played.status.feed} at the end, so it was not adapted to")
    if settings.tune_every and not played.tunings:
        notes.append(f"never tuned: none was due, with --tune-every {settings.tune_every}")
    notes += played.failed_tunings
    replay = Replay(**vars(played), name=name, labels=recording.labels, truth=truth, notes=notes)

    scored = second_half(len(truth))
    if review and (truth[scored] == UNLABELLED).all():
        notes.append("not reviewed: its second half has no labels to score")
    elif review:
        labels, answers = recording.labels_as(classes), {}

        def answer(adapter: Adapter) -> None:
            answers.update({item.ref: labels[int(item.ref)] for item in adapter.review(review)})
            adapter.label(answers)

        again = playing(halfway=answer, examples=examples)
        given = sum(label is not None for label in answers.values())
        replay.review, replay.examples = _effect(given, replay, again, scored), again.examples
    return replay


def leave_out_in_turn(
    model: SourceModel,
    replays: Sequence[Replay],
    recordings: Iterable[Recording],
    settings: PlaybackSettings,
    feedback: float,
    advance: Callable[[int], object],
) -> None:
    """Set each replay's `refit`, by playing its recording on a model refitted to the others."""
    from streamda.refitting.fleet import NothingToLearn, Refit, judged_refit  # loads scikit-learn

    @cache
    def without(turn: int) -> Refit:
        others = {str(n): each.examples for n, each in enumerate(replays) if n % TURNS != turn}
        return judged_refit(model, {name: each for name, each in others.items() if each})

    for number, (replay, recording) in enumerate(zip(replays, recordings, strict=True)):
        if (replay.truth == UNLABELLED).all():
            replay.notes.append("not played after a refit: it has no labels to score")
            continue
        try:
            refit = without(number % TURNS)
        except NothingToLearn:
            replay.notes.append("not played after a refit: no other stream was fit to learn from")
            continue
        told = recording.feedback(model.classes.tolist(), feedback)
        again = play(refit.model, recording.features, settings, feedback=told, advance=advance)
        replay.refit = _effect(refit.labels, replay, again) | {"cameras": refit.cameras}


def _effect(
    labels: int, replay: Replay, again: Playback, rows: slice = slice(None)
) -> dict[str, float]:
    """Compare a replay with a second play of its recording, which had the help of labels."""
    before, after = (accuracy(x.adapted[rows], replay.truth[rows]) or 0.0 for x in (replay, again))
    gain = after - before
    return {"labels": labels, "accuracy_without": before, "accuracy_with": after, "gain": gain}


def accuracy(answers: Indices, truth: Indices) -> float | None:
    """Return the accuracy on the rows that have a label, if any has."""
    labelled = truth != UNLABELLED
    return float(np.mean(answers[labelled] == truth[labelled])) if labelled.any() else None
