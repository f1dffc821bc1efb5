"""The options of every command that talks to a daemon."""

from pathlib import Path
from typing import Annotated, Any

from streamda.cli.options import Group, option
from streamda.client.client import Client
from streamda.client.reports import Record, of_current_daemons
from streamda.wire.messages import DEFAULT_ENDPOINT


def _option(usage: str, help: str, **more: Any) -> Any:
    variable = "STREAMDA_" + usage.split()[0].removeprefix("--").replace("-", "_").upper()
    return option(usage, help, envvar=variable, rich_help_panel="Reaching the daemon", **more)


To = Annotated[
    list[str] | None,
    _option(
        "--to ENDPOINT",
        "The daemon's address; repeat it for a fleet.",
        show_default=DEFAULT_ENDPOINT,
    ),
]
Key = Annotated[Path | None, _option("--key FILE", "Your NAME.key_secret.")]
ServerKey = Annotated[Path | None, _option("--server-key FILE", "The daemon's daemon.key.")]
Timeout = Annotated[float, _option("--timeout SECONDS", "How long to wait for an answer.")]
Source = Annotated[str | None, option("--source NAME", "The source model, if there are several.")]


class _CommandClient(Client):
    def status(self, stream: str | None = None) -> Record:
        """Refuse a daemon of an earlier release, whose status lacks what the commands need."""
        return of_current_daemons(super().status(stream))


def connect(
    *, to: To = None, key: Key = None, server_key: ServerKey = None, timeout: Timeout = 5.0
) -> Client:
    endpoints = " ".join(to or ()).replace(",", " ").split()
    return _CommandClient(endpoints or DEFAULT_ENDPOINT, timeout, key=key, server_key=server_key)


Connected = Annotated[Client, Group(connect)]
