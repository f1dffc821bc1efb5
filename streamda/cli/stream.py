"""`streamda stream`: an operator's commands for streams."""

import shlex
from typing import Annotated, Literal

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say
from streamda.client.client import Client
from streamda.wire.messages import Action, Refusal


def stream(
    client: connecting.Connected,
    action: Annotated[
        Literal[Action, "rename"], typer.Argument(metavar="ACTION", help="One of those above.")
    ],
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The streams' names.")],
) -> None:
    """Freeze, resume, reset, roll back, tune, rename or forget streams.

    \b
    freeze    keep the current model, and stop learning
    resume    learn again
    reset     start again from the source model
    rollback  go back to the previous model, and freeze
    tune      fine-tune as soon as a trainer is free
    rename    with OLD NEW: move the labels, decisions, history and model to a new name
    forget    delete the stream, with every stored row, its labels and its metrics
    """
    if action == "rename":
        _rename(client, ids)
        return
    named, done = list(dict.fromkeys(ids)), []
    for id in named:
        try:
            say(f"{id}: {client.control(id, action)}")
            done.append(id)
        except Refusal as refusal:
            if len(ids) == 1:
                raise
            say(f"{id}: {refusal}", to=errors, style="red")
    if action == "forget" and done:
        say(
            "If `streamda watch` ran a camera, its crops, results and MQTT topics are left. "
            "Take the camera out of its file, restart `watch`, and run there:",
            _watch_command(*(word for id in done for word in ("--forget", id))),
            "Backups, refitted models and files that you exported still hold its rows.",
        )
    if done != named:
        raise typer.Exit(1)


def _rename(client: Client, ids: list[str]) -> None:
    if len(ids) != 2:
        raise ValueError("rename takes two names: streamda stream rename OLD NEW")
    old, new = ids
    say(
        f"{old}: {client.rename(old, new)}",
        "Have the camera send under its new name. If `streamda watch` runs it, rename it in its "
        "file, restart `watch`, and run there, for its crops, results and MQTT topics:",
        _watch_command("--rename", old, new),
    )


def _watch_command(*options: str) -> str:
    return f"  streamda watch cameras.toml {shlex.join(options)}"
