"""The options of every command that talks to a daemon."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamda.cli.options.groups import Group
from streamda.client.client import Client
from streamda.wire.messages import DEFAULT_ENDPOINT


def _option(name: str, metavar: str, help: str, default: str | bool = True) -> Any:
    return typer.Option(
        f"--{name.replace('_', '-')}",
        envvar=f"STREAMDA_{name.upper()}",
        metavar=metavar,
        help=help,
        show_default=default,
        rich_help_panel="Reaching the daemon",
    )


To = Annotated[list[str] | None, _option("to", "ENDPOINT", "Repeat for a fleet.", DEFAULT_ENDPOINT)]
Key = Annotated[Path | None, _option("key", "FILE", "Your NAME.key_secret.")]
ServerKey = Annotated[Path | None, _option("server_key", "FILE", "The daemon's daemon.key.")]
Timeout = Annotated[float, _option("timeout", "SECONDS", "How long to wait for an answer.")]
Source = Annotated[
    str | None, typer.Option(metavar="NAME", help="The source model, if the daemons have several.")
]


def connect(
    *, to: To = None, key: Key = None, server_key: ServerKey = None, timeout: Timeout = 5.0
) -> Client:
    endpoints = [endpoint for given in to or () for endpoint in given.replace(",", " ").split()]
    return Client(endpoints or DEFAULT_ENDPOINT, timeout, key=key, server_key=server_key)


Connected = Annotated[Client, Group(connect)]
