"""`streamda label`: send the labels in a CSV file."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say

if TYPE_CHECKING:
    from streamda.files.sheet import Line


@connecting.with_client
def label(
    client: "connecting.Client",
    file: Annotated[Path, typer.Argument(help="A CSV file with `stream`, `ref` and `label`.")],
    stream: Annotated[
        str | None, typer.Option(metavar="ID", help="The stream of rows that name none.")
    ] = None,
) -> None:
    """Send the labels in a file from `streamda review -o`.

    An empty cell is no answer, a second label corrects the first, and - withdraws it.
    """
    from streamda.files.sheet import read_sheet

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


def _send(client: "connecting.Client", stream: str, lines: list["Line"]) -> list[str]:
    """Returns what was wrong with the lines that were not taken."""
    from streamda.files.sheet import class_meant
    from streamda.files.table import listing

    report = client.status(stream)
    classes, record = report["daemon"]["outputs"], report["streams"][stream]
    result = client.label(stream, {line.ref: class_meant(line.label, classes) for line in lines})
    effect = f"which changed {result.changed:.1%} of its answers"
    if record["frozen"] or record["feed"] == "foreign":
        effect = "which take effect once " + (
            "it is resumed" if record["frozen"] else f"its feed is no longer {record['feed']}"
        )
    say(f"{stream}: {result.accepted:,} saved, {effect}.")
    problems, unknown_refs = [], set(result.unknown_refs)
    for number, _, ref, text in lines:
        if ref in unknown_refs:
            problems.append(f"row {number}: {stream} holds no row with the ref {ref!r}")
        elif text in result.unknown_classes:
            problems.append(f"row {number}: {text!r:.80} is none of the classes {listing(classes)}")
    return problems
