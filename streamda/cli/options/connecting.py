"""The options of every command that talks to a daemon."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from streamda.client.client import Client as Client


def _option(name: str, metavar: str, help: str, default: str | bool = True) -> Any:
    return typer.Option(
        f"--{name.replace('_', '-')}",
        envvar=f"STREAMDA_{name.upper()}",
        metavar=metavar,
        help=help,
        show_default=default,
        rich_help_panel="Reaching the daemon",
    )


LOCAL = "tcp://127.0.0.1:5555"
To = Annotated[list[str] | None, _option("to", "ENDPOINT", "Repeat for a fleet.", LOCAL)]
Key = Annotated[Path | None, _option("key", "FILE", "Your NAME.key_secret.")]
ServerKey = Annotated[Path | None, _option("server_key", "FILE", "The daemon's daemon.key.")]
Timeout = Annotated[float, _option("timeout", "SECONDS", "How long to wait for an answer.")]
Source = Annotated[
    str | None, typer.Option(metavar="NAME", help="The source model, if the daemons have several.")
]


def connect(
    *, to: To = None, key: Key = None, server_key: ServerKey = None, timeout: Timeout = 5.0
) -> "Client":
    from streamda.client.client import Client

    endpoints = [endpoint for given in to or () for endpoint in given.replace(",", " ").split()]
    return Client(endpoints or LOCAL, timeout, key=key, server_key=server_key)


def whole_fleet(client: "Client") -> dict[str, Any]:
    """The status, for a command that must not miss a daemon."""
    from streamda.client.reports import check_release

    check_release(report := client.status())
    for endpoint, reason in report["unreachable"].items():
        raise TimeoutError(f"nothing was done, since {endpoint} does not answer ({reason})")
    return report


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `connect`, and an open Client as its first argument."""
    _, *own = signature(command).parameters.values()
    shared = signature(connect).parameters

    @wraps(command, assigned=("__module__", "__name__", "__doc__"))
    def run(**options: Any) -> None:
        with connect(**{name: options.pop(name) for name in shared}) as client:
            command(client, **options)

    run.__signature__ = signature(command).replace(parameters=[*own, *shared.values()])  # type: ignore[attr-defined]
    return run
