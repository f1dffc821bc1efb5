"""A replay's summary, drawn for a terminal."""

import json
from collections import defaultdict

import msgspec
from rich.table import Column, Table

from streamda.cli.views import output
from streamda.cli.views.output import console, errors, plain, say
from streamda.files.table import listing
from streamda.replay.summary import (
    Figures,
    cells,
    labelled_basis,
    least_accurate,
    percent,
    points,
    tables,
)


def print_summary(summary: Figures, *, as_json: bool, tuned: bool) -> None:
    """Each note once, with the streams that it is about, and then the figures."""
    streams_by_note = defaultdict(list)
    for stream in summary["streams"]:
        for note in stream["notes"]:
            streams_by_note[note].append(stream["name"])
    for note, names in streams_by_note.items():
        say(f"{listing(names, 4)}: {note}", to=errors, style="dim")
    if as_json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
        return
    _print_streams(summary, tuned)
    for heading, lines in tables(summary):
        table = _table(*lines[0])
        for line in lines:
            table.add_row(*map(plain, line.values()))
        say("", heading)
        console.print(table)
    _print_worst(summary)


def _print_streams(summary: Figures, tuned: bool) -> None:
    scored = summary["gain"] is not None
    headings = ["rows", *(["source", "adapted", "gain"] if scored else []), "health", "agree"]
    headings += ["TDAS", "drift", "alarms", *(["promoted"] if tuned else []), "serving"]
    table = _table("stream", *headings)
    for stream in summary["streams"]:
        table.add_row(plain(stream["name"]), *map(cells(stream).get, headings))
    if scored and len(summary["streams"]) > 1:
        means = percent(summary["frozen_accuracy"]), percent(summary["adapted_accuracy"])
        table.add_row("mean", "", *means, points(summary["gain"]), style="bold")

    # A tight table is easier to read than a folded name.
    natural_width = console.measure(table, options=console.options.update_width(10_000)).maximum
    if natural_width > console.width:
        table.padding = (0, 0, 0, 0)
    console.print(table)


def _print_worst(summary: Figures) -> None:
    """What a mean hides: a camera can gain, and still be poor."""
    worst = least_accurate(summary)
    if worst is None:
        say("Without labels there is no accuracy. Agreement is with the source model.")
    elif len(summary["streams"]) > 1:
        weakest = worst["classes"][0]
        say(
            "",
            f"The mean and the least accurate are those of {labelled_basis(summary)}.",
            f"Least accurate: {worst['name']}, at {percent(worst['adapted_accuracy'])}. "
            f"Its lowest recall is {percent(weakest['adapted_recall'])}, for {weakest['name']}.",
        )


def _table(name: str, *headings: str) -> Table:
    table = output.table(Column(name, overflow="fold"))
    for heading in headings:
        table.add_column(heading, justify="left" if heading == "serving" else "right", no_wrap=True)
    return table
