"""`streamda stream`: an operator's commands for streams."""

from enum import StrEnum
from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, plain, say


class Action(StrEnum):
    freeze = "freeze"
    resume = "resume"
    reset = "reset"
    rollback = "rollback"
    tune = "tune"
    forget = "forget"


@connecting.with_client
def stream(
    client: "connecting.Client",
    action: Annotated[Action, typer.Argument(metavar="ACTION", help="One of those above.")],
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The streams' names.")],
) -> None:
    """Freeze, resume, reset, roll back, tune or forget streams.

    \b
    freeze    keep the current model, and stop learning
    resume    learn again
    reset     start again from the source model
    rollback  go back to the previous model, and freeze
    tune      fine-tune as soon as a trainer is free
    forget    delete the stream, with every stored row, its labels and its metrics
    """
    from streamda.wire.messages import Refusal

    refused = False
    for id in dict.fromkeys(ids):
        try:
            say(f"{id}: {client.control(id, action.value)}")
        except Refusal as refusal:
            if len(ids) == 1:
                raise
            errors.print(plain(f"{id}: {refusal}", "red"), soft_wrap=True)
            refused = True
    if refused:
        raise typer.Exit(1)
