"""`streamda review`: the rows that are most worth a label."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

from streamda.cli.label import check_sent
from streamda.cli.options import connecting, output_option
from streamda.cli.views.output import errors, say
from streamda.client.client import Client
from streamda.files.outputs import check_outputs
from streamda.files.sheet import write_sheet


def review(
    client: connecting.Connected,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One stream; else the whole fleet.")
    ] = None,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many rows.")] = 20,
    output: Annotated[
        Path | None, output_option("OUT.csv", "For a spreadsheet, and no page.")
    ] = None,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Where the refs lead."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The page's, on loopback.")] = 8755,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Label the rows that are most worth it, on a page in the browser or in a CSV file."""
    if output is not None:
        _write(client, id, n, output)
        return

    from streamda.review.api import Api
    from streamda.review.pictures import Pictures
    from streamda.review.server import Server

    server = Server(Api(client, Pictures(pictures) if pictures else None, n), port)
    camera = "" if id is None else f"#{urlencode({'camera': id})}"
    say(f"The page is at {server.link}{camera}", "Ctrl-C stops it.")
    if not no_browser:
        typer.launch(server.launch_link + camera)
    server.run()


def _write(client: Client, id: str | None, n: int, output: Path) -> None:
    check_outputs({"review": output})
    if id is None:
        away = client.status()["unreachable"]
        say(*(f"Left out the streams of {name} ({why})." for name, why in away.items()), to=errors)
    check_sent(client, output)
    items = client.review(id, n)
    write_sheet(output, items)
    say(
        f"Wrote {len(items):,} rows of {len({item.stream for item in items}):,} stream(s) "
        f"to {output}. Fill in its `label` column, then run `streamda label` on it."
    )
