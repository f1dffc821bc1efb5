"""A replay in figures, for the terminal, JSON and the report alike.

docs/formats.md lists the figures. Shares run from 0 to 1, a figure that needs labels is None
without them, and the keys that begin with `frozen` are about the source model.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from streamda.files.recording import UNLABELLED
from streamda.model.source import SourceModel
from streamda.replay.playback import PlaybackSettings
from streamda.replay.recordings import Replay, accuracy

Figures = dict[str, Any]

CLASSES_SHOWN = 10
# The fields of a stream's status that its summary repeats, as they were at the last row.
_AT_LAST_ROW = (
    *("serving", "reason", "held_back", "dims", "tdas", "tdas_unaligned", "drift_score"),
    *("drift_events", "refreshes", "fallbacks", "promotions"),
)
_EFFECTS = {
    "review": "Labels chosen halfway: {} points on the second half",
    "refit": "Refitted on the other streams: {} points, adapted",
}


def summarise(replays: Sequence[Replay]) -> Figures:
    """Compute every figure. The means count each labelled stream once, whatever its length."""
    streams = [_summarise_stream(replay) for replay in replays]
    means = "frozen_accuracy", "adapted_accuracy", "gain"
    return {
        **{name: _mean([stream[name] for stream in streams]) for name in means},
        "review_gain": _mean([replay.review["gain"] for replay in replays if replay.review]),
        "refit_gain": _mean([replay.refit["gain"] for replay in replays if replay.refit]),
        "classes": _summarise_classes(replays),
        "streams": streams,
    }


def least_accurate(summary: Figures) -> Figures | None:
    scored = [stream for stream in summary["streams"] if stream["labelled_rows"]]
    return min(scored, key=lambda stream: stream["adapted_accuracy"], default=None)


def labelled_basis(summary: Figures) -> str:
    """Say what the accuracies were measured on, such as "2 of 5 streams (300 labelled rows)"."""
    counts = [stream["labelled_rows"] for stream in summary["streams"]]
    part = "" if all(counts) else f"{np.count_nonzero(counts):,} of "
    return f"{part}{counted(len(counts), 'stream')} ({counted(sum(counts), 'labelled row')})"


def _summarise_stream(replay: Replay) -> Figures:
    frozen, adapted = accuracy(replay.frozen, replay.truth), accuracy(replay.adapted, replay.truth)
    classes = _summarise_classes([replay])
    return dict(
        name=printable(replay.name),
        rows=len(replay.truth),
        labelled_rows=sum(each["labelled_rows"] for each in classes),
        frozen_accuracy=frozen,
        adapted_accuracy=adapted,
        gain=_gain(frozen, adapted),
        frozen_balanced_accuracy=_mean([each["frozen_recall"] for each in classes]),
        adapted_balanced_accuracy=_mean([each["adapted_recall"] for each in classes]),
        agreement=float(np.mean(replay.adapted == replay.frozen)),  # over all rows
        health=_mean([moment["health"] for moment in replay.moments]),  # over time
        confidence=float(replay.confidence.mean()),
        classes=classes,
        review=replay.review,
        refit=replay.refit,
        tunings=replay.tunings,
        notes=[printable(note) for note in replay.notes],
        decisions=replay.decisions,
        **{name: getattr(replay.status, name) for name in _AT_LAST_ROW},
    )


def _summarise_classes(replays: Sequence[Replay]) -> list[Figures]:
    """Describe the classes that occur as a label or an answer, lowest recall first."""
    truth, frozen, adapted = np.hstack([(r.truth, r.frozen, r.adapted) for r in replays])
    names = [*replays[0].classes, "(not in the model)"]
    answers, labels = Counter(adapted.tolist()), Counter(truth[truth != UNLABELLED].tolist())
    before, after = (Counter(truth[each == truth].tolist()) for each in (frozen, adapted))
    classes: list[Figures] = [
        {
            "name": str(names[number]),
            "share": answers[number] / len(adapted),  # of all adapted answers
            "labelled_rows": labels[number],
            "frozen_recall": before[number] / labels[number] if labels[number] else None,
            "adapted_recall": after[number] / labels[number] if labels[number] else None,
        }
        for number in sorted(answers | labels)
    ]
    classes.sort(key=lambda c: (not c["labelled_rows"], c["adapted_recall"] or 0, -c["share"]))
    return classes


def _gain(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if known else None


def describe(
    name: str, model: SourceModel, settings: PlaybackSettings, feedback: float, summary: Figures
) -> str:
    """Describe how a replay was set up, in a few sentences."""
    labels = "Labels were used for scoring only"
    if summary["gain"] is None:
        labels = "No row has a label, so this shows what adapting changes, and not whether it helps"
    elif feedback:
        labels = f"{100 * feedback:g}% of the labels were fed back after scoring"
    tuning = f"tuned every {settings.tune_every:,} rows" if settings.tune_every else "no tuning"
    return (
        f"Source model {printable(name)}: {len(model.classes):,} classes, {model.width:,} values a "
        f"row, fitted on {model.rows:,} rows. {settings.adapter.setting.capitalize()} setting, "
        f"{tuning}. {labels}."
    )


def cells(stream: Figures) -> dict[str, str]:
    """Return a stream's line in the table, by heading."""
    commonest = max(stream["classes"], key=lambda each: each["share"])
    return {
        "rows": f"{stream['rows']:,}",
        "health": decimals(stream["health"]),
        "confidence": f"{stream['confidence']:.0%}",
        "commonest answer": f"{commonest['name']} {commonest['share']:.0%}",
        "labelled": f"{stream['labelled_rows']:,}",
        "source": percent(stream["frozen_accuracy"]),
        "adapted": percent(stream["adapted_accuracy"]),
        "gain": points(stream["gain"]),
        "agree": percent(stream["agreement"]),
        "TDAS": decimals(stream["tdas"]),
        "drift": decimals(stream["drift_score"]),
        "alarms": str(stream["drift_events"]),
        "promoted": f"{stream['promotions']} of {stream['tunings']}",
        "serving": stream["serving"],
    }


def class_cells(summary: Figures, labelled: bool = True) -> dict[str, str]:
    """Return a class's line in a table, by heading."""
    scores = {
        "labels": f"{summary['labelled_rows']:,}",
        "source recall": percent(summary["frozen_recall"]),
        "adapted recall": percent(summary["adapted_recall"]),
        "gain": points(_gain(summary["frozen_recall"], summary["adapted_recall"])),
    }
    share = percent(summary["share"])
    return {"class": summary["name"], **(scores if labelled else {}), "share of answers": share}


def tables(summary: Figures) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Yield the heading and lines of recall by class, and of what a review and a refit gained."""
    if classes := [class_cells(each) for each in summary["classes"] if each["labelled_rows"]]:
        cut = f": the {CLASSES_SHOWN} lowest of {len(classes):,}" * (len(classes) > CLASSES_SHOWN)
        yield f"Recall by class{cut}, on {labelled_basis(summary)}", classes[:CLASSES_SHOWN]
    for kind, heading in _EFFECTS.items():
        if lines := [_effect_cells(x["name"], x[kind]) for x in summary["streams"] if x[kind]]:
            gain = points(summary[f"{kind}_gain"])
            yield f"{heading.format(gain)}, as the mean of the streams below", lines


def _effect_cells(name: str, effect: Figures) -> dict[str, str]:
    return {
        "stream": name,
        **{key: f"{effect[key]:,}" for key in ("cameras", "labels") if key in effect},
        "without": percent(effect["accuracy_without"]),
        "with": percent(effect["accuracy_with"]),
        "gain": points(effect["gain"]),
    }


def printable(text: str) -> str:
    """Escape what an output could not encode, since a file's name need not be valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def points(gain: float | None) -> str:
    return "-" if gain is None else f"{100 * gain:+z.1f}"


def decimals(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:z.2f}"
