"""A replay in figures, for the terminal, JSON and the report alike."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from streamda.adaptation.status import Decision
from streamda.arrays import Indices
from streamda.replay.recordings import Replay


class StreamSummary(Struct, frozen=True, kw_only=True):
    """Shares run from 0 to 1. A figure that needs labels is None without them."""

    name: str
    rows: int
    labelled_rows: int
    frozen_accuracy: float | None
    adapted_accuracy: float | None
    gain: float | None
    frozen_balanced_accuracy: float | None  # the mean recall over the classes that occur
    adapted_balanced_accuracy: float | None
    agreement: float  # of the adapted answers with the frozen ones, over all rows
    serving: str  # this and the rest are as at the last row
    reason: str
    held_back: str | None
    dims: int
    tdas: float | None
    tdas_unaligned: float | None
    drift_score: float
    drift_events: int
    refreshes: int
    fallbacks: int
    tunings: int
    promotions: int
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
    status = replay.status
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
        serving=status.serving,
        reason=status.reason,
        held_back=status.held_back,
        dims=status.dims,
        tdas=status.tdas,
        tdas_unaligned=status.tdas_unaligned,
        drift_score=status.drift_score,
        drift_events=status.drift_events,
        refreshes=status.refreshes,
        fallbacks=status.fallbacks,
        tunings=replay.tunings,
        promotions=status.promotions,
        notes=[printable(note) for note in replay.notes],
        decisions=replay.decisions,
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


def printable(text: str) -> str:
    """Text that any output can encode: a file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def points(gain: float | None) -> str:
    return "-" if gain is None else f"{100 * gain:+z.1f}"


def decimals(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:z.2f}"
