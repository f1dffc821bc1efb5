"""`streamda keygen`: create the key pair of the daemon, an operator or a camera."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.views.output import say


def keygen(
    name: Annotated[
        str, typer.Argument(help="Whose key it is. The name 'daemon' makes the daemon's own.")
    ],
    stream: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A stream to allow; repeatable.", show_default="NAME"),
    ] = None,
    operator: Annotated[
        bool, typer.Option("--operator", help="Reach every stream, and control them.")
    ] = False,
    folder: Annotated[
        Path, typer.Option("--keys", metavar="DIR", envvar="STREAMDA_KEYS", help="Where to write.")
    ] = Path("keys"),
) -> None:
    """Create a key pair: a camera's by default, an operator's, or the daemon's own."""
    from streamda.wire import keys

    if name == keys.DAEMON and (operator or stream):
        raise ValueError(f"{name!r} names the daemon's own key; give this key another name")
    if operator and stream:
        raise ValueError("an operator's key reaches every stream; leave out --stream or --operator")
    role: keys.Role = "daemon" if name == keys.DAEMON else "operator" if operator else "camera"
    streams = (stream or [name]) if role == "camera" else []
    public, secret = keys.create(folder, name, role, streams)

    if role == "daemon":
        say(
            "Created the daemon's key.",
            f"  {secret} stays with the daemon.",
            f"  {public} goes to every client.",
            f"Serve with: {shlex.join(['--keys', str(folder)])}",
        )
    else:
        reach = "every stream, with control" if operator else ", ".join(streams)
        server_key = folder / (keys.DAEMON + keys.PUBLIC)
        say(
            f"Created a key for the {role} {name}. It reaches {reach}.",
            f"  {secret} goes to the {role}, and to nobody else.",
            f"  {public} goes in the daemon's keys folder; delete it there to revoke the key.",
            f"Connect with: {shlex.join(['--key', str(secret), '--server-key', str(server_key)])}",
        )
