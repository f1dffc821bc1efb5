"""`streamda stream`, `rebalance` and `export`: an operator's commands for streams."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from streamda.cli.options import connecting, output_option
from streamda.cli.views.output import errors, say
from streamda.client.client import Client
from streamda.client.transfers import move
from streamda.files.outputs import check_outputs
from streamda.fleet.sources import whole_fleet
from streamda.wire.messages import Action, Refusal
from streamda.wire.routing import rank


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


def rebalance(
    client: connecting.Connected,
    leaving: Annotated[
        list[str] | None,
        typer.Option(metavar="ENDPOINT", help="One of --to that is to be emptied; repeatable."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the moves, and stop.")] = False,
) -> None:
    """Move each stream, with its labels, to its home among the daemons.

    Spell the endpoints as the cameras do. It is safe to repeat.
    """
    staying = set(client.endpoints).difference(leaving or ())
    if not staying or not set(client.endpoints).issuperset(leaving or ()):
        raise ValueError("list every daemon with --to, and some of them with --leaving")
    whole_fleet(client)
    moves = [
        (name, endpoint, home)
        for endpoint in client.endpoints
        for name in client.ask(endpoint, "status")[0]["streams"]
        if (home := rank(staying, name)[0]) != endpoint
    ]
    failed = 0
    for name, endpoint, home in moves:
        try:
            if not dry_run:
                move(client.ask, name, endpoint, home)
            say(f"{name}: from {endpoint} to {home}")
        except ValueError as error:
            say(f"{name} stays on {endpoint}: {error}", to=errors)
            failed += 1
    say(f"{len(moves) - failed:,} stream(s) {'would move' if dry_run else 'moved'}.")
    if failed:
        raise typer.Exit(1)


def export(
    client: connecting.Connected,
    id: Annotated[str, typer.Argument(metavar="ID", help="The stream's name.")],
    output: Annotated[Path, output_option("FILE", "NAME.onnx, or NAME.npz.")],
) -> None:
    """Write a stream's current model as ONNX, or as plain weight arrays."""
    suffix = output.suffix.lower()
    if suffix not in (".onnx", ".npz"):
        raise ValueError(f"{output}: end the name in .onnx, or in .npz for plain weight arrays")
    check_outputs({"stream's exported model": output})
    model = client.export(id, "onnx" if suffix == ".onnx" else "arrays")
    # A device may load the file at any moment, so it is swapped in whole.
    with TemporaryDirectory(dir=output.parent) as folder:
        Path(folder, "draft").write_bytes(model.content)
        Path(folder, "draft").replace(output)
    size = f"{len(model.content) / 1e3:,.0f} kB"
    say(f"Wrote {output} ({size}): version {model.model} of {id}, the {model.kind} model.")
