"""The `streamda` command."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streamda import __version__
from streamda.cli.views.output import errors, plain, say
from streamda.extras import install_command

COMMANDS = (
    "demo",
    "embed",
    "fit",
    "serve",
    "watch",
    "send",
    "replay",
    "status",
    "stream",
    "review",
    "label",
    "labelled",
    "refit",
    "rollout",
    "rebalance",
    "export",
    "keygen",
)


class _Commands(TyperGroup):
    """Each command is the function of its name in the module of its name, imported on first use."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}  # to suggest
            return None
        command = typer.Typer(add_completion=False)
        command.command(cmd_name)(getattr(import_module(f"streamda.cli.{cmd_name}"), cmd_name))
        return typer.main.get_command(command)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(__version__)
        raise typer.Exit


@app.callback()
def _streamda(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Keeps one classifier accurate on every camera of a fleet, without new labels."""


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a name may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamda")
    except (ValueError, OSError) as error:
        errors.print(plain(f"streamda: {error}", "red"), soft_wrap=True)
        sys.exit(1)
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in ("matplotlib", "pyarrow"):  # which the daemon's image goes without
            raise
        hint = f"streamda: this needs {package}: {install_command(package)}"
        errors.print(plain(hint, "red"), soft_wrap=True)
        sys.exit(1)
