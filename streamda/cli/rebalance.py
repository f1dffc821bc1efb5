"""`streamda rebalance`: move each stream to its home, after the fleet has grown or shrunk."""

from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say
from streamda.client.moves import move
from streamda.wire.routing import rank


def rebalance(
    client: connecting.Connected,
    leaving: Annotated[
        list[str] | None,
        typer.Option(metavar="ENDPOINT", help="One of --to that is to be emptied; repeatable."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the moves, and stop.")] = False,
) -> None:
    """Move each stream, with its labels, to its home among the daemons.

    Spell the endpoints as the cameras do. It is safe to repeat.
    """
    staying = set(client.endpoints).difference(leaving or ())
    if not staying or not set(client.endpoints).issuperset(leaving or ()):
        raise ValueError("list every daemon with --to, and some of them with --leaving")
    connecting.whole_fleet(client)
    moves = [
        (name, endpoint, home)
        for endpoint in client.endpoints
        for name in client.ask(endpoint, "status")[0]["streams"]
        if (home := rank(staying, name)[0]) != endpoint
    ]
    failed = 0
    for name, endpoint, home in moves:
        try:
            if not dry_run:
                move(client.ask, name, endpoint, home)
            say(f"{name}: from {endpoint} to {home}")
        except ValueError as error:
            say(f"{name} stays on {endpoint}: {error}", to=errors)
            failed += 1
    say(f"{len(moves) - failed:,} stream(s) {'would move' if dry_run else 'moved'}.")
    if failed:
        raise typer.Exit(1)
