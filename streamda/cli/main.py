"""The `streamda` command."""

import sys
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streamda import __version__
from streamda.cli.options import expand_groups, option
from streamda.cli.views.output import errors, say
from streamda.extras import PICTURES, WATCH_MODULES, install_command
from streamda.pictures.endings import needs_a_backbone

# Each command is a function of its name. The help lists them without importing their modules.
COMMANDS = {
    "start": ("start", "Go from a camera's address to live answers, on one page."),
    "project": ("project", "Do what the page of `start` does, on its folder."),
    "demo": ("demo", "Watch the daemon adapt to simulated cameras."),
    "embed": ("embed", "Turn pictures or a video into vectors."),
    "fit": ("fit", "Fit the source model on labelled vectors or pictures."),
    "serve": ("serve", "Run the daemon, which answers cameras and adapts to each."),
    "watch": ("watch", "Classify the regions of live cameras."),
    "send": ("send", "Play a file of vectors to the daemon, as a camera would."),
    "replay": ("replay", "Show what adapting would gain on recordings."),
    "status": ("status", "Show which streams need attention, and why."),
    "stream": ("stream", "Freeze, resume, reset, roll back, tune, rename or forget."),
    "rebalance": ("stream", "Move each stream to its home among the daemons."),
    "export": ("stream", "Write a stream's current model for a device."),
    "review": ("labels", "Label the rows that are most worth it."),
    "label": ("labels", "Send the labels in a CSV file."),
    "labelled": ("labels", "List or export the labels that were given."),
    "classes": ("classes", "List, add, rename or merge classes."),
    "refit": ("refit", "Fit the next source model to all cameras."),
    "rollout": ("rollout", "Hand a new source model to running daemons, or go back."),
    "keygen": ("keygen", "Create a key for the daemon, a camera or a person."),
}


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Import the command that is called, in place of its entry in the list."""
        name, _, arguments = super().resolve_command(ctx, args)
        function = getattr(import_module(f"streamda.cli.{COMMANDS[str(name)][0]}"), str(name))
        if isinstance(function, typer.Typer):  # It is a family of commands under one name.
            return name, typer.main.get_group(function), arguments
        alone = typer.Typer(add_completion=False)
        alone.command()(expand_groups(function))
        return name, typer.main.get_command(alone), _repeat_unlabelled(arguments)


def _repeat_unlabelled(arguments: list[str]) -> list[str]:
    """Repeat the flag for each folder of `--unlabelled FOLDER...`, since typer takes only one."""
    words: list[str] = []
    for word in arguments:
        follows_value = words[-2:-1] == ["--unlabelled"] and words[-1]
        if follows_value and needs_a_backbone(Path(words[-1])) and not word.startswith("-"):
            words.append("--unlabelled")
        words += word.split("=", 1) if word.startswith("--unlabelled=") else [word]
    return words


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)


@app.callback(invoke_without_command=True)
def _streamda(version: Annotated[bool, option("--version", "Print the version.")] = False) -> None:
    """Keeps one classifier accurate on every camera of a fleet, without new labels."""
    if version:
        say(__version__)
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # A name may hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="streamda")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        problem = _hint(error) if isinstance(error, ModuleNotFoundError) else error
        say(f"streamda: {problem}", to=errors, style="red")
        sys.exit(1)


def _hint(error: ModuleNotFoundError) -> str:
    """Say how to install a library that is optional. The lack of any other is raised again."""
    package = str(error.name).partition(".")[0]
    if package == "pyarrow":  # The daemon's image goes without it.
        return f"this needs {package}: {install_command(package)}"
    if package in WATCH_MODULES:
        return (
            f"pictures and video need more libraries: run `{install_command(*PICTURES)}`. "
            "Leave out torch and transformers if your backbone is an ONNX file"
        )
    raise error
