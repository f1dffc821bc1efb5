"""`streamda labelled`: the labels that streams hold, as a file that `fit` reads."""

from pathlib import Path
from typing import Annotated

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import say


@connecting.with_client
def labelled(
    client: "connecting.Client",
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT.npz")],
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Some streams; else all.")
    ] = None,
) -> None:
    """Write labelled rows with their refs and streams, for `streamda fit`."""
    import numpy as np

    from streamda.files.outputs import check_outputs

    if output.suffix != ".npz":
        raise ValueError(f"{output}: end the name in .npz")
    check_outputs({"file of labels": output})
    if not ids:
        report = connecting.whole_fleet(client)
        ids = [name for name, record in report["streams"].items() if record["labels"]]
    held = {name: rows for name in ids if (rows := client.labelled(name)).labels}
    if not held:
        raise ValueError("there are no labels yet; `streamda review` chooses rows to label")
    labels = [label for each in held.values() for label in each.labels]
    np.savez(
        output,
        stream=[name for name, each in held.items() for _ in each.labels],
        ref=[ref for each in held.values() for ref in each.refs],
        labels=labels,
        features=np.concatenate([each.rows for each in held.values()]),
    )
    say(f"Wrote {len(labels):,} labelled rows of {len(held):,} stream(s) to {output}.")
