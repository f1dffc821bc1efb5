"""A replay's summary, drawn for a terminal."""

from collections import defaultdict

from rich import box
from rich.table import Table

from streamda.cli.views.output import console, errors, plain
from streamda.files.table import listing
from streamda.replay.summary import StreamSummary, Summary, decimals, percent, points


def print_notes(summary: Summary) -> None:
    """Each note once, with the streams that it is about."""
    streams_by_note = defaultdict(list)
    for stream in summary.streams:
        for note in stream.notes:
            streams_by_note[note].append(stream.name)
    for note, names in streams_by_note.items():
        errors.print(plain(f"{listing(names, 4)}: {note}", "dim"), soft_wrap=True)


def print_table(summary: Summary, *, tuned: bool) -> None:
    scored = summary.gain is not None
    headings = ["rows", *(["frozen", "adapted", "gain"] if scored else []), "agree", "TDAS"]
    headings += ["drift", "alarms", *(["promoted"] if tuned else []), "serving"]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("stream", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="left" if heading == "serving" else "right", no_wrap=True)
    for stream in summary.streams:
        cells = _cells(stream)
        table.add_row(plain(stream.name), *(cells[heading] for heading in headings))
    if scored and len(summary.streams) > 1:
        means = percent(summary.frozen_accuracy), percent(summary.adapted_accuracy)
        table.add_row("mean", "", *means, points(summary.gain), style="bold")

    # A tight table is easier to read than a folded name.
    natural_width = console.measure(table, options=console.options.update_width(10_000)).maximum
    if natural_width > console.width:
        table.padding = (0, 0, 0, 0)
    console.print(table)
    if not scored:
        console.print("Without labels there is no accuracy. Agreement is with the frozen model.")


def _cells(stream: StreamSummary) -> dict[str, str]:
    return {
        "rows": f"{stream.rows:,}",
        "frozen": percent(stream.frozen_accuracy),
        "adapted": percent(stream.adapted_accuracy),
        "gain": points(stream.gain),
        "agree": percent(stream.agreement),
        "TDAS": decimals(stream.tdas),
        "drift": decimals(stream.drift_score),
        "alarms": str(stream.drift_events),
        "promoted": f"{stream.promotions} of {stream.tunings}",
        "serving": stream.serving,
    }
