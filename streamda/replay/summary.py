"""A replay in figures, for the terminal, JSON and the report alike."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from streamda.adaptation.status import Decision
from streamda.arrays import Indices
from streamda.model.source import SourceModel
from streamda.replay.playback import PlaybackSettings
from streamda.replay.recordings import Replay


class _AtLastRow(Struct, frozen=True, kw_only=True):
    """The fields of a stream's status that a summary repeats."""

    serving: str
    reason: str
    held_back: str | None
    dims: int
    tdas: float | None
    tdas_unaligned: float | None
    drift_score: float
    drift_events: int
    refreshes: int
    fallbacks: int
    promotions: int


class StreamSummary(_AtLastRow, frozen=True):
    """Shares run from 0 to 1. A figure that needs labels is None without them.

    The keys that begin with `frozen` are about the source model.
    """

    name: str
    rows: int
    labelled_rows: int
    frozen_accuracy: float | None
    adapted_accuracy: float | None
    gain: float | None
    frozen_balanced_accuracy: float | None  # the mean recall over the classes that occur
    adapted_balanced_accuracy: float | None
    agreement: float  # of the adapted answers with the source model's, over all rows
    tunings: int
    notes: list[str]
    decisions: list[Decision]


class Summary(Struct, frozen=True, kw_only=True):
    """The means count each labelled stream once, whatever its length."""

    frozen_accuracy: float | None
    adapted_accuracy: float | None
    gain: float | None
    streams: list[StreamSummary]


def summarise(replays: Sequence[Replay]) -> Summary:
    streams = [_summarise_stream(replay) for replay in replays]
    return Summary(
        frozen_accuracy=_mean([stream.frozen_accuracy for stream in streams]),
        adapted_accuracy=_mean([stream.adapted_accuracy for stream in streams]),
        gain=_mean([stream.gain for stream in streams]),
        streams=streams,
    )


def _summarise_stream(replay: Replay) -> StreamSummary:
    frozen, frozen_balanced = _accuracies(replay, replay.frozen)
    adapted, adapted_balanced = _accuracies(replay, replay.adapted)
    return StreamSummary(
        name=printable(replay.name),
        rows=len(replay.truth),
        labelled_rows=int(replay.labelled.sum()),
        frozen_accuracy=frozen,
        adapted_accuracy=adapted,
        gain=None if frozen is None or adapted is None else adapted - frozen,
        frozen_balanced_accuracy=frozen_balanced,
        adapted_balanced_accuracy=adapted_balanced,
        agreement=float(np.mean(replay.adapted == replay.frozen)),
        tunings=replay.tunings,
        notes=[printable(note) for note in replay.notes],
        decisions=replay.decisions,
        **{name: getattr(replay.status, name) for name in _AtLastRow.__struct_fields__},
    )


def _accuracies(replay: Replay, answers: Indices) -> tuple[float | None, float | None]:
    """Plain and balanced."""
    if not replay.labelled.any():
        return None, None
    truth = replay.truth[replay.labelled]
    right = answers[replay.labelled] == truth
    return float(right.mean()), fmean(right[truth == c].mean() for c in np.unique(truth))


def _mean(figures: list[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if known else None


def describe(name: str, model: SourceModel, settings: PlaybackSettings, feedback: float) -> str:
    """How a replay was set up, in a few sentences."""
    share = f"{100 * feedback:g}% of the labels were fed back after scoring"
    tuning = f"tuned every {settings.tune_every:,} rows" if settings.tune_every else "no tuning"
    return (
        f"Source model {printable(name)}: {len(model.classes):,} classes, {model.width:,} values a "
        f"row, fitted on {model.rows:,} rows. {settings.adapter.setting.capitalize()} setting, "
        f"{tuning}. {share if feedback else 'Labels were used for scoring only'}."
    )


def cells(stream: StreamSummary) -> dict[str, str]:
    """A stream's line in the table, by heading."""
    return {
        "rows": f"{stream.rows:,}",
        "source": percent(stream.frozen_accuracy),
        "adapted": percent(stream.adapted_accuracy),
        "gain": points(stream.gain),
        "agree": percent(stream.agreement),
        "TDAS": decimals(stream.tdas),
        "drift": decimals(stream.drift_score),
        "alarms": str(stream.drift_events),
        "promoted": f"{stream.promotions} of {stream.tunings}",
        "serving": stream.serving,
    }


def printable(text: str) -> str:
    """Text that any output can encode: a file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def points(gain: float | None) -> str:
    return "-" if gain is None else f"{100 * gain:+z.1f}"


def decimals(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:z.2f}"
