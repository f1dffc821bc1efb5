"""The `streamda` command."""

import sys
from importlib import import_module
from io import TextIOWrapper
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streamda import __version__
from streamda.cli.options.groups import expand_groups
from streamda.cli.views.output import errors, say
from streamda.extras import PICTURES, WATCH_MODULES, install_command
from streamda.pictures.endings import needs_a_backbone

# Each module of this folder, with the functions in it that are commands, in the order of the help.
_MODULES = {
    **{name: [name] for name in ("start", "project")},
    **{name: [name] for name in ("demo", "embed", "fit", "serve", "watch", "send", "replay")},
    "status": ["status"],
    "stream": ["stream", "rebalance", "export"],
    "labels": ["review", "label", "labelled"],
    **{name: [name] for name in ("classes", "refit", "rollout", "keygen")},
}
COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands}


class _Commands(TyperGroup):
    """Imports a command's module only when it is used, since some load slowly."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`--unlabelled FOLDER...` takes several values, as no option of click's can."""
        spread, after_folder = list[str](), False
        for before, word in pairwise(["", *args]):
            if after_folder and not word.startswith("-"):
                spread += ["--unlabelled", word]
                continue
            spread.append(word)
            flag, _, value = (f"{before}={word}" if before == "--unlabelled" else word).partition(
                "="
            )
            after_folder = flag == "--unlabelled" and value != "" and needs_a_backbone(Path(value))
        return super().parse_args(ctx, spread)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}  # to suggest
            return None
        function = getattr(import_module(f"streamda.cli.{COMMANDS[cmd_name]}"), cmd_name)
        if isinstance(function, typer.Typer):  # a family of commands under one name
            return typer.main.get_group(function)
        command = typer.Typer(add_completion=False)
        command.command(cmd_name)(expand_groups(function))
        return typer.main.get_command(command)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


@app.callback(invoke_without_command=True)
def _streamda(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Keeps one classifier accurate on every camera of a fleet, without new labels."""
    if version:
        say(__version__)
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # a name may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamda")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        problem = _hint(error) if isinstance(error, ModuleNotFoundError) else error
        say(f"streamda: {problem}", to=errors, style="red")
        sys.exit(1)


def _hint(error: ModuleNotFoundError) -> str:
    """How to install a library that is optional. The lack of any other is raised again."""
    package = str(error.name).partition(".")[0]
    if package == "pyarrow":  # which the daemon's image goes without
        return f"this needs {package}: {install_command(package)}"
    if package in WATCH_MODULES:
        return (
            f"pictures and video need more libraries: run `{install_command(*PICTURES)}`. "
            "Leave out torch and transformers if your backbone is an ONNX file"
        )
    raise error
