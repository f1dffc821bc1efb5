"""A replay's summary, as tables for a terminal."""

from collections import defaultdict

from streamda.cli.views.output import errors, say, table
from streamda.files.table import listing
from streamda.replay import summary
from streamda.replay.summary import Figures, percent, points


def print_notes(figures: Figures) -> None:
    """Print each note once, with the streams that it is about."""
    streams_by_note = defaultdict(list)
    for stream in figures["streams"]:
        for note in stream["notes"]:
            streams_by_note[note].append(stream["name"])
    for note, names in streams_by_note.items():
        say(f"{listing(names, 4)}: {note}", to=errors, style="dim")


def print_tables(figures: Figures, tuned: bool) -> None:
    streams, worst = figures["streams"], summary.least_accurate(figures)
    shown = ["rows", *(["source", "adapted", "gain"] if worst else []), "health", "agree"]
    shown += ["TDAS", "drift", "alarms", *(["promoted"] if tuned else []), "serving"]
    rows = [{"stream": x["name"]} | {key: summary.cells(x)[key] for key in shown} for x in streams]
    if worst and len(streams) > 1:
        means = {"stream": "mean", "source": percent(figures["frozen_accuracy"])}
        means |= {"adapted": percent(figures["adapted_accuracy"]), "gain": points(figures["gain"])}
        rows.append(means)
    say(*table(rows))
    for heading, lines in summary.tables(figures):
        say("", heading, *table(lines))
    if worst is None:
        say("Without labels there is no accuracy. Agreement is with the source model.")
    elif len(streams) > 1:  # A mean hides that a camera can gain, and still be poor.
        say("", f"The mean and the least accurate are those of {summary.labelled_basis(figures)}.")
        say(f"Least accurate: {worst['name']}, at {percent(worst['adapted_accuracy'])}.")
