"""`streamda rollout`: hand a new source model to running daemons, or go back."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import connecting, option
from streamda.cli.views.output import TERMINAL, say
from streamda.fleet.rollout import Rollout


def rollout(
    client: connecting.Connected,
    model: Annotated[Path | None, typer.Argument(help="The new source model.")] = None,
    stream: Annotated[
        list[str] | None, option("--stream ID", "Switch only this stream; repeatable.")
    ] = None,
    source: connecting.Source = None,
    back: Annotated[bool, option("--back", "Undo the last rollout.")] = False,
    dry_run: Annotated[bool, option("--dry-run", "Only compare the two models.")] = False,
    force: Annotated[bool, option("--force", "Go on even if it is unproven or worse.")] = False,
    pictures: Annotated[
        Path | None,
        option("--pictures DIR", "The labelled crops, to embed for a new backbone.", exists=True),
    ] = None,
    backbone: Annotated[
        str | None, option("--backbone FILE", "That backbone, unless the model carries it.")
    ] = None,
) -> None:
    """Hand a new source model to running daemons. Each stream keeps its rows and labels."""
    if back == (model is not None):
        raise ValueError("name the new model's file, or pass --back")
    if backbone and not pictures:
        raise ValueError("--backbone embeds the labelled crops again; add --pictures DIR")
    checked = Rollout(client, model, source, stream or ())
    say(*checked.changes(), *checked.comparison())
    doubts = list(checked.doubts())
    needs_consent = doubts and not (dry_run or back or force)
    if needs_consent and not sys.stdin.isatty():
        raise ValueError(f"nothing was rolled out. {' '.join(doubts)} Add --force to go on")
    say(*doubts)
    if needs_consent:
        typer.confirm("Roll it out all the same?", abort=True)
    if not dry_run:
        checked.carry_out(TERMINAL)
        say(checked.outcome())
        if pictures:
            say(*checked.embed_labels(pictures, backbone))
