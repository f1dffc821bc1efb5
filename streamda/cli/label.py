"""`streamda label`: send the labels in a CSV file."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say
from streamda.client.client import Client
from streamda.files.sheet import Line, class_meant, read_sheet
from streamda.files.table import listing


def label(
    client: connecting.Connected,
    file: Annotated[Path, typer.Argument(help="A CSV file with `stream`, `ref` and `label`.")],
    stream: Annotated[
        str | None, typer.Option(metavar="ID", help="The stream of rows that name none.")
    ] = None,
) -> None:
    """Send the labels in a file from `streamda review -o` or `streamda labelled -o`.

    An empty cell is no answer, a second label corrects the first, and - withdraws it.
    """
    by_stream = defaultdict(list)
    for line in read_sheet(file, stream):
        by_stream[line.stream].append(line)
    if not by_stream:
        raise ValueError(f"{file} holds no labels; fill in its `label` column")
    failed = False
    for name, lines in by_stream.items():
        try:
            problems = _send(client, name, lines)
        except (ValueError, TimeoutError) as error:
            problems = [f"row {lines[0].number} and the others of {name}: {error}"]
        say(*(f"{file}, {problem}" for problem in problems), to=errors)
        failed |= bool(problems)
    if failed:
        raise typer.Exit(1)


def _send(client: Client, stream: str, lines: list[Line]) -> list[str]:
    """Returns what was wrong with the lines that were not taken."""
    report = client.status(stream)
    classes, record = report["daemon"]["outputs"], report["streams"][stream]
    result = client.label(stream, {line.id: class_meant(line.label, classes) for line in lines})
    effect = f"which changed {result.changed:.1%} of its answers"
    if record["frozen"] or record["feed"] == "foreign":
        effect = "which take effect once " + (
            "it is resumed" if record["frozen"] else f"its feed is no longer {record['feed']}"
        )
    say(f"{stream}: {result.accepted:,} saved, {effect}.")
    problems, unknown_refs = [], set(result.unknown_refs)
    ambiguous = unknown_refs.intersection(client.refs(stream) if unknown_refs else ())
    for number, _, ref, text, id in lines:
        if id in ambiguous:
            problems.append(
                f"row {number}: the ref {ref!r} has named several rows of {stream}; "
                "`streamda labelled` and `streamda review` write files that tell them apart"
            )
        elif id in unknown_refs:
            problems.append(f"row {number}: {stream} holds no row with the ref {ref!r}")
        elif text in result.unknown_classes:
            problems.append(f"row {number}: {text!r:.80} is none of the classes {listing(classes)}")
    return problems


def check_sent(client: Client, file: Path) -> None:
    """Before a file is overwritten: raises unless the daemons hold all that its `label` says."""
    try:
        lines = read_sheet(file) if file.is_file() and file.stat().st_size else []
        for stream in dict.fromkeys(line.stream for line in lines):
            held = {name: x.label for x in client.labels(stream) for name in (x.ref, x.id)}
            classes = client.status(stream)["daemon"]["outputs"]
            for number, named, _, text, id in lines:
                if named == stream and class_meant(text, classes) != held.get(id):
                    raise ValueError(f"the daemon lacks row {number}'s label: run `streamda label`")
    except ValueError as error:
        problem = f"{file} may hold unsent labels, so it stays as it is ({error})"
        raise ValueError(f"{problem}. Delete it, or write to another file") from None
