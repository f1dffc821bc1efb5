"""`streamda rebalance`: move each stream to its home, after the fleet has grown or shrunk."""

from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say

ATTEMPTS = 3  # for a stream that is given labels while it is copied


@connecting.with_client
def rebalance(
    client: "connecting.Client",
    leaving: Annotated[
        list[str] | None,
        typer.Option(metavar="ENDPOINT", help="One of --to that is to be emptied; repeatable."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the moves, and stop.")] = False,
) -> None:
    """Move each stream, with its labels, to its home among the daemons.

    Spell the endpoints as the cameras do. It is safe to repeat.
    """
    from streamda.wire.routing import rank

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
                _move(client, name, endpoint, home)
            say(f"{name}: from {endpoint} to {home}")
        except ValueError as error:
            say(f"{name} stays on {endpoint}: {error}", to=errors)
            failed += 1
    say(f"{len(moves) - failed:,} stream(s) {'would move' if dry_run else 'moved'}.")
    if failed:
        raise typer.Exit(1)


def _move(client: "connecting.Client", name: str, endpoint: str, home: str) -> None:
    """`adopt` answers once the stream is on its disk, and `have` keeps a newer label from going."""
    from streamda.wire.messages import Refusal

    for attempt in range(1, ATTEMPTS + 1):
        copy, file = client.ask(endpoint, "checkpoint", name)
        client.ask(home, "adopt", name, file, fingerprint=copy["fingerprint"], have=copy["daemon"])
        for fingerprint in copy["left"]:
            _, file = client.ask(endpoint, "checkpoint", name, fingerprint=fingerprint)
            try:
                client.ask(home, "adopt_left", name, file, fingerprint=fingerprint)
            except Refusal as refusal:
                if refusal.code != "bad_source":
                    raise
                raise ValueError(
                    f"it has labels for the earlier model {fingerprint[:16]}, which its home "
                    "lacks; roll that model out there, and then the present one"
                ) from None
        try:
            client.ask(endpoint, "control", name, action="forget", have=copy["have"])
            return
        except Refusal as refusal:
            if refusal.code != "busy" or attempt == ATTEMPTS:
                raise
