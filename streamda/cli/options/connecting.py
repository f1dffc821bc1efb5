"""The options of every command that talks to a daemon, in the order of `connect`'s arguments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from streamda.client.client import Client

PANEL = "Reaching the daemon"
TIMEOUT = 5.0

To = Annotated[
    list[str] | None,
    typer.Option(
        "--to",
        metavar="ENDPOINT",
        envvar="STREAMDA_TO",
        help="The daemon. Repeat it for a fleet.",
        show_default="tcp://127.0.0.1:5555",
        rich_help_panel=PANEL,
    ),
]
Key = Annotated[
    Path | None,
    typer.Option(
        "--key",
        metavar="FILE",
        envvar="STREAMDA_KEY",
        help="Your NAME.key_secret.",
        rich_help_panel=PANEL,
    ),
]
ServerKey = Annotated[
    Path | None,
    typer.Option(
        "--server-key",
        metavar="FILE",
        envvar="STREAMDA_SERVER_KEY",
        help="The daemon's public key, daemon.key.",
        rich_help_panel=PANEL,
    ),
]
Timeout = Annotated[
    float,
    typer.Option(
        "--timeout",
        metavar="SECONDS",
        envvar="STREAMDA_TIMEOUT",
        help="How long to wait for an answer.",
        rich_help_panel=PANEL,
    ),
]


def connect(
    to: list[str] | None,
    key: Path | None,
    server_key: Path | None,
    timeout: float,
    extractor: str | None = None,
) -> "Client":
    from streamda.client.client import Client
    from streamda.wire.messages import DEFAULT_ENDPOINT

    if (key is None) != (server_key is None):
        raise ValueError(
            "--key and --server-key go together: your secret key, and the daemon's key"
        )
    endpoints = [endpoint for given in to or () for endpoint in given.replace(",", " ").split()]
    return Client(
        endpoints or DEFAULT_ENDPOINT, timeout, key=key, server_key=server_key, extractor=extractor
    )
