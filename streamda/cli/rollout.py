"""`streamda rollout`: hand a new source model to running daemons, or go back."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import connecting, embedding
from streamda.cli.views.output import TERMINAL, say

Pictures = Annotated[
    Path | None,
    typer.Option(metavar="DIR", exists=True, file_okay=False, help="The cameras' crops."),
]


def rollout(
    client: connecting.Connected,
    model: Annotated[Path | None, typer.Argument(help="The new source model.")] = None,
    stream: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this stream; repeatable.")
    ] = None,
    source: connecting.Source = None,
    back: Annotated[bool, typer.Option("--back", help="Undo the last rollout.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Compare, and stop.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if the model is unproven or scores worse.")
    ] = False,
    pictures: Pictures = None,
    backbone: embedding.Backbone = None,
) -> None:
    """Hand a new source model to running daemons. Each stream keeps its rows and labels."""
    from streamda.fleet.rollout import Rollout

    if back == (model is not None):
        raise ValueError("name the new model's file, or pass --back")
    if backbone and not pictures:
        raise ValueError("--backbone embeds the labelled crops again; add --pictures DIR")
    checked = Rollout(client, model, source, stream or ())
    say(*checked.changes())
    if checked.scores:
        say("Before adaptation, on the cameras' labels (which flatter a model fitted on them):")
    for name, each in checked.scores:
        before, after = (each[side] / each["labels"] for side in ("old", "new"))
        say(f"  old {before:4.0%}  new {after:4.0%}  {each['labels']:6,} labels  {name}")
    say(*(against := list(checked.doubts())))
    if dry_run:
        return
    if against and not (back or force or _confirmed()):
        raise ValueError(f"nothing was rolled out. {against[0]} Add --force to go on all the same")
    checked.carry_out(TERMINAL, pictures, backbone)
    say("Gone back." if back else "Rolled out. `streamda rollout --back` undoes it.")


def _confirmed() -> bool:
    return sys.stdin.isatty() and typer.confirm("Roll it out all the same?")
