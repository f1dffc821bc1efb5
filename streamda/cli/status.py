"""`streamda status`: the fleet with the worst stream first, or one stream in full."""

import json
import time
from contextlib import nullcontext, suppress
from typing import Annotated, Any

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import console, plain
from streamda.cli.views.status import view
from streamda.client.client import Client

WATCH_SECONDS = 2


def status(
    client: connecting.Connected,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One stream, with its history.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help=f"Refresh every {WATCH_SECONDS} s, until Ctrl-C.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print every figure as JSON; with --watch, a line each.")
    ] = False,
) -> None:
    """Show which streams need attention, or what one stream is doing and why."""
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(client, id, as_json)
    elif as_json:
        print(json.dumps(_report(client, id), indent=2))
    else:
        console.print(view(_report(client, id), id, console.width))


def _report(client: Client, id: str | None) -> dict[str, Any]:
    report = client.status(id)
    if id is None:
        return report
    is_kept = "labels_set_aside" in report["streams"][id]  # a daemon of 0.2.0 keeps no history
    return report | {"history": client.history(id) if is_kept else {"hours": [], "events": []}}


def _watch(client: Client, id: str | None, as_json: bool) -> None:
    """Show the status again and again, also through a restart of the daemon."""
    on_screen = console.is_terminal and not as_json
    with console.screen() if on_screen else nullcontext() as screen:
        while True:
            try:
                report = _report(client, id)
                page = view(report, id, console.width, console.height if screen else None)
            except (TimeoutError, ValueError) as error:
                report, page = {"error": str(error)}, plain(error, "red")
            if screen:
                screen.update(page)
            elif as_json:
                print(json.dumps(report), flush=True)
            else:
                console.print(page)
            time.sleep(WATCH_SECONDS)
