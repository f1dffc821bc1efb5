"""`streamda stream`, `rebalance` and `export`: an operator's commands for streams."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from streamda.cli.options import argument, connecting, option, output_option
from streamda.cli.views.output import errors, say
from streamda.client.transfers import move
from streamda.files.outputs import check_outputs
from streamda.wire.messages import Action, Refusal
from streamda.wire.routing import rank


def stream(
    client: connecting.Connected,
    action: Annotated[Literal[Action, "rename"], argument("ACTION", "One of those above.")],
    ids: Annotated[list[str], argument("ID...", "The streams' names.")],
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
        if len(ids) != 2:
            raise ValueError("rename takes two names: streamda stream rename OLD NEW")
        say(f"{ids[0]}: {client.rename(*ids)}", "Have the camera send under its new name.")
        _point_to_watch(["--rename", *ids])
        return
    named, done = list(dict.fromkeys(ids)), []
    for id in named:
        try:
            say(f"{id}: {client.control(id, action)}")
            done.append(id)
        except Refusal as refusal:
            say(f"{id}: {refusal}", to=errors, style="red")
    if action == "forget" and done:
        _point_to_watch([word for id in done for word in ("--forget", id)])
        say("Backups, refitted models and files that you exported still hold its rows.")
    raise typer.Exit(0 if done == named else 1)


def _point_to_watch(options: list[str]) -> None:
    say(
        "If `streamda watch` runs the camera, its crops, results and MQTT topics are unchanged. "
        "Change the cameras' file to match, restart `watch`, and run there:",
        f"  streamda watch cameras.toml {shlex.join(options)}",
    )


def rebalance(
    client: connecting.Connected,
    leaving: Annotated[
        list[str] | None, option("--leaving ENDPOINT", "A daemon to empty; repeatable.")
    ] = None,
    dry_run: Annotated[bool, option("--dry-run", "List the moves, and stop.")] = False,
) -> None:
    """Move each stream, with its labels, to its home among the daemons.

    Spell the endpoints as the cameras do. It is safe to repeat.
    """
    staying = set(client.endpoints).difference(leaving or ())
    if not staying or not set(client.endpoints).issuperset(leaving or ()):
        raise ValueError("list every daemon with --to, and some of them with --leaving")
    client.complete_status()  # This raises unless every daemon can take part.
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
    id: Annotated[str, argument("ID", "The stream's name.")],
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
