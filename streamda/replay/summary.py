"""A replay in figures, for the terminal, JSON and the report alike."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from streamda.adaptation.status import Decision
from streamda.files.recording import UNLABELLED
from streamda.model.source import SourceModel
from streamda.replay.playback import PlaybackSettings
from streamda.replay.recordings import Comparison, Replay, accuracy

CLASSES_SHOWN = 10


class ClassSummary(Struct, frozen=True, kw_only=True):
    name: str
    share: float  # of all adapted answers
    labelled_rows: int
    frozen_recall: float | None
    adapted_recall: float | None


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
    health: float | None  # the mean over time; it ranks streams, and is no accuracy
    confidence: float  # the mean over all adapted answers
    classes: list[ClassSummary]
    review: Comparison | None
    refit: Comparison | None
    tunings: int
    notes: list[str]
    decisions: list[Decision]


class Summary(Struct, frozen=True, kw_only=True):
    """The means count each labelled stream once, whatever its length."""

    frozen_accuracy: float | None
    adapted_accuracy: float | None
    gain: float | None
    review_gain: float | None
    refit_gain: float | None
    classes: list[ClassSummary]  # over the rows of all streams
    streams: list[StreamSummary]

    @property
    def least_accurate(self) -> StreamSummary | None:
        scored = [stream for stream in self.streams if stream.labelled_rows]
        return min(scored, key=lambda stream: stream.adapted_accuracy or 0, default=None)


def summarise(replays: Sequence[Replay]) -> Summary:
    streams = [_summarise_stream(replay) for replay in replays]
    return Summary(
        frozen_accuracy=_mean([stream.frozen_accuracy for stream in streams]),
        adapted_accuracy=_mean([stream.adapted_accuracy for stream in streams]),
        gain=_mean([stream.gain for stream in streams]),
        review_gain=_mean([stream.review.gain for stream in streams if stream.review]),
        refit_gain=_mean([stream.refit.gain for stream in streams if stream.refit]),
        classes=_summarise_classes(replays),
        streams=streams,
    )


def _summarise_stream(replay: Replay) -> StreamSummary:
    frozen, adapted = accuracy(replay.frozen, replay.truth), accuracy(replay.adapted, replay.truth)
    classes = _summarise_classes([replay])
    return StreamSummary(
        name=printable(replay.name),
        rows=len(replay.truth),
        labelled_rows=int(replay.labelled.sum()),
        frozen_accuracy=frozen,
        adapted_accuracy=adapted,
        gain=_gain(frozen, adapted),
        frozen_balanced_accuracy=_mean([each.frozen_recall for each in classes]),
        adapted_balanced_accuracy=_mean([each.adapted_recall for each in classes]),
        agreement=float(np.mean(replay.adapted == replay.frozen)),
        health=_mean([moment.health for moment in replay.moments]),
        confidence=float(replay.confidence.mean()),
        classes=classes,
        review=replay.review,
        refit=replay.refit,
        tunings=replay.tunings,
        notes=[printable(note) for note in replay.notes],
        decisions=replay.decisions,
        **{name: getattr(replay.status, name) for name in _AtLastRow.__struct_fields__},
    )


def _summarise_classes(replays: Sequence[Replay]) -> list[ClassSummary]:
    """The classes that occur as a label or an answer, lowest recall first."""
    truth, frozen, adapted = np.hstack([(r.truth, r.frozen, r.adapted) for r in replays])
    names = [*replays[0].classes, "(not in the model)"]
    classes = []
    for number in np.union1d(truth[truth != UNLABELLED], adapted):
        rows = truth == number
        summary = ClassSummary(
            name=str(names[number]),
            share=float(np.mean(adapted == number)),
            labelled_rows=int(rows.sum()),
            frozen_recall=accuracy(frozen[rows], truth[rows]),
            adapted_recall=accuracy(adapted[rows], truth[rows]),
        )
        classes.append(summary)
    return sorted(classes, key=lambda c: (not c.labelled_rows, c.adapted_recall or 0, -c.share))


def _gain(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def _mean(figures: Sequence[float | None]) -> float | None:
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
    commonest = max(stream.classes, key=lambda each: each.share)
    return {
        "rows": f"{stream.rows:,}",
        "health": decimals(stream.health),
        "confidence": f"{stream.confidence:.0%}",
        "commonest answer": f"{commonest.name} {commonest.share:.0%}",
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


def class_cells(summary: ClassSummary) -> dict[str, str]:
    """A class's line in a table, by heading."""
    return {
        "class": summary.name,
        "labels": f"{summary.labelled_rows:,}",
        "source recall": percent(summary.frozen_recall),
        "adapted recall": percent(summary.adapted_recall),
        "gain": points(_gain(summary.frozen_recall, summary.adapted_recall)),
        "share of answers": percent(summary.share),
    }


def tables(summary: Summary) -> list[tuple[str, list[dict[str, str]]]]:
    """Recall by class, and what a review and a refit gained. Each is a heading and its lines."""
    classes = [each for each in summary.classes if each.labelled_rows]
    cut = f": the {CLASSES_SHOWN} lowest of {len(classes):,}" * (len(classes) > CLASSES_SHOWN)
    found = {
        f"Recall by class{cut}": list(map(class_cells, classes[:CLASSES_SHOWN])),
        f"Labels chosen halfway: {points(summary.review_gain)} points on the second half": [
            _compared(stream.name, stream.review, "labels", "without", "with labels")
            for stream in summary.streams
            if stream.review
        ],
        f"Refitted on the other streams: {points(summary.refit_gain)} points, adapted": [
            _compared(stream.name, stream.refit, "their labels", "old model", "refitted")
            for stream in summary.streams
            if stream.refit
        ],
    }
    return [(heading, lines) for heading, lines in found.items() if lines]


def _compared(name: str, found: Comparison, labels: str, before: str, after: str) -> dict[str, str]:
    return {
        "stream": name,
        **({} if found.cameras is None else {"cameras": f"{found.cameras:,}"}),
        labels: f"{found.labels:,}",
        before: percent(found.accuracy_without),
        after: percent(found.accuracy_with),
        "gain": points(found.gain),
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
