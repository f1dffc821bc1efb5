"""`streamda keygen`: create the key pair of the daemon, an operator or a camera."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.views.output import say
from streamda.wire import keys
from streamda.wire.ops import Role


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
    labeller: Annotated[
        bool, typer.Option("--labeller", help="Only see and label streams; all, without --stream.")
    ] = False,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="Reach only streams of this source model.")
    ] = None,
    token: Annotated[
        bool,
        typer.Option("--token", help="Make the secret a token for HTTP, with the same rights."),
    ] = False,
    folder: Annotated[
        Path, typer.Option("--keys", metavar="DIR", envvar="STREAMDA_KEYS", help="Where to write.")
    ] = Path("keys"),
) -> None:
    """Create a key pair: for a camera by default, or a labeller, an operator or the daemon."""
    if name == keys.DAEMON and (operator or labeller or stream or source or token):
        raise ValueError(f"{name!r} names the daemon's own key; give this key another name")
    if operator and (stream or source):
        raise ValueError("an operator's key reaches every stream; leave out --stream and --source")
    if operator and labeller:
        raise ValueError("an operator's key may label too; leave out --labeller or --operator")
    role: Role = "operator" if operator else "labeller" if labeller else "camera"
    role = "daemon" if name == keys.DAEMON else role
    streams = stream or ([name] if role == "camera" else [])
    public, secret = keys.create(folder, name, role, streams, source, token=token)

    if role == "daemon":
        say(
            "Created the daemon's key.",
            f"  {secret} stays with the daemon.",
            f"  {public} goes to every client.",
            f"Serve with: {shlex.join(['--keys', str(folder)])}",
        )
    else:
        reach = "every stream, with control" if operator else ", ".join(streams) or "every stream"
        reach += f" of the source {source}" if source else ""
        server_key = folder / (keys.DAEMON + keys.PUBLIC)
        usage = shlex.join(["--key", str(secret), "--server-key", str(server_key)])
        if token:
            usage = f'-H "Authorization: Bearer $(cat {shlex.quote(str(secret))})"'
        say(
            f"Created a key for the {role} {name}. It reaches {reach}.",
            f"  {secret} goes to the {role}, and to nobody else.",
            f"  {public} goes in the daemon's keys folder; delete it there to revoke the key.",
            f"Connect with: {usage}",
        )
