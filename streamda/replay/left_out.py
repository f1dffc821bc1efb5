"""What a refit would gain: each recording is played as new to a model refitted on the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from streamda.files.recording import Recording
from streamda.model.source import SourceModel
from streamda.refitting.fleet import NothingToLearn, Refit, judged_refit
from streamda.replay.playback import PlaybackSettings, play
from streamda.replay.recordings import Effect, Replay, accuracy

TURNS = 8  # refits at most; a larger fleet leaves out several cameras at a time


def leave_out_in_turn(
    model: SourceModel,
    replays: Sequence[Replay],
    recordings: Iterable[Recording],
    settings: PlaybackSettings,
    feedback: float,
    advance: Callable[[int], object],
) -> Iterator[Replay]:
    """The replays with their `refit`. `recordings` are theirs, read once more."""

    @cache
    def without(turn: int) -> Refit:
        others = {str(n): each.examples for n, each in enumerate(replays) if n % TURNS != turn}
        return judged_refit(model, {name: each for name, each in others.items() if each})

    for number, (replay, recording) in enumerate(zip(replays, recordings, strict=True)):
        before = accuracy(replay.adapted, replay.truth)
        if before is None:
            yield _noted(replay, "not played after a refit: it has no labels to score")
            continue
        try:
            refit = without(number % TURNS)
        except NothingToLearn:
            yield _noted(replay, "not played after a refit: no other stream was fit to learn from")
            continue
        told = recording.feedback(model.classes.tolist(), feedback)
        played = play(refit.model, recording.features, settings, feedback=told, advance=advance)
        after = accuracy(played.adapted, replay.truth) or 0.0
        found = Effect(refit.labels, before, after, after - before, refit.cameras)
        yield replace(replay, refit=found)


def _noted(replay: Replay, note: str) -> Replay:
    return replace(replay, notes=[*replay.notes, note])
