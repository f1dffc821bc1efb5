"""`streamda review`: the rows that are most worth a label."""

from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say


@connecting.with_client
def review(
    client: "connecting.Client",
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One stream; else the whole fleet.")
    ] = None,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many rows.")] = 20,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.csv", help="For a spreadsheet."),
    ] = None,
) -> None:
    """Choose the rows that are most worth a label. They are kept until they are answered."""
    if output is None:
        raise ValueError("name a file to write, with -o OUT.csv")
    _write(client, id, n, output)


def _write(client: "connecting.Client", id: str | None, n: int, output: Path) -> None:
    from streamda.files.outputs import check_outputs
    from streamda.files.sheet import WITHDRAW, read_sheet, write_sheet

    check_outputs({"review": output})
    if id is None:
        away = client.status()["unreachable"]
        say(*(f"Left out the streams of {name} ({why})." for name, why in away.items()), to=errors)
    if output.is_file() and output.stat().st_size:
        lines = [line for line in read_sheet(output) if line.label != WITHDRAW]
        held = {name: set(client.labelled(name).refs) for name in {x.stream for x in lines}}
        if any(line.ref not in held[line.stream] for line in lines):
            raise ValueError(
                f"{output} has labels that the daemon lacks; run `streamda label` on it, "
                "or write to another file"
            )
    items = client.review(id, n)
    write_sheet(output, items)
    say(
        f"Wrote {len(items):,} rows of {len({item.stream for item in items}):,} stream(s) "
        f"to {output}. Fill in its `label` column, then run `streamda label` on it."
    )
