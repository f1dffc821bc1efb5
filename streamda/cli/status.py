"""`streamda status`: the fleet with the worst stream first, or one stream in full."""

import json
import time
from contextlib import nullcontext, suppress
from typing import Annotated

from streamda.cli.options import argument, connecting, option
from streamda.cli.views.output import console
from streamda.cli.views.status import view
from streamda.client.reports import Record


def status(
    client: connecting.Connected,
    id: Annotated[str | None, argument("ID", "One stream, with its history.")] = None,
    watch: Annotated[bool, option("--watch", "Refresh every 2 seconds, until Ctrl-C.")] = False,
    as_json: Annotated[bool, option("--json", "Print every figure as JSON.")] = False,
) -> None:
    """Show which streams need attention, or what one stream is doing and why."""

    def ask() -> Record:
        return client.status(id) | ({} if id is None else {"history": client.history(id)})

    def show(report: Record) -> None:
        if as_json:
            print(json.dumps(report, indent=None if watch else 2), flush=True)
        else:
            console.print(view(report, id), soft_wrap=True)

    if not watch:
        show(ask())
        return
    on_screen = console.is_terminal and not as_json
    with suppress(KeyboardInterrupt), console.screen() if on_screen else nullcontext() as screen:
        while True:
            try:
                report = ask()
            except (TimeoutError, ValueError) as error:  # The daemon may only be restarting.
                report = {"error": str(error)}
            if screen:
                screen.update(view(report, id))
            else:
                show(report)
            time.sleep(2)
