"""The `streamda` command."""

import sys
from importlib import import_module
from io import TextIOWrapper

import typer

from streamda.cli.views.output import errors, plain

app = typer.Typer(
    help="Keeps one classifier accurate on every camera of a fleet, without new labels.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for name in ("demo", "fit", "serve", "send", "replay", "status", "stream", "export", "keygen"):
    app.command(name)(getattr(import_module(f"streamda.cli.{name}"), name))


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a name may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamda")
    except (ValueError, OSError) as error:
        errors.print(plain(f"streamda: {error}", "red"), soft_wrap=True)
        sys.exit(1)
