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
    source: connecting.Source = None,
) -> None:
    """Write labelled rows with their refs and streams, for `streamda fit`."""
    import numpy as np

    from streamda.files.outputs import check_outputs, private

    if output.suffix != ".npz":
        raise ValueError(f"{output}: end the name in .npz")
    check_outputs({"file of labels": output})
    records = connecting.whole_fleet(client)["streams"]
    ids = ids or [
        name for name, x in records.items() if x["labels"] and source in (None, x["source"])
    ]
    held = {name: rows for name in ids if (rows := client.labelled(name)).labels}
    if len({each.rows.shape[1] for each in held.values()}) > 1:
        raise ValueError("these streams' rows differ in width; name some streams, or a --source")
    if len(sources := {records[name]["source"] for name in held}) > 1:
        raise ValueError(f"name one source with --source: {', '.join(sorted(sources))}")
    if not held:
        raise ValueError("there are no labels yet; `streamda review` chooses rows to label")
    labels = [label for each in held.values() for label in each.labels]
    extractor = client.status(next(iter(held)))["daemon"]["extractor"]
    np.savez(
        private(output),
        stream=[name for name, each in held.items() for _ in each.labels],
        ref=[ref for each in held.values() for ref in each.refs],
        labels=labels,
        features=np.concatenate([each.rows for each in held.values()]),
        **({"extractor": extractor} if extractor else {}),
    )
    say(f"Wrote {len(labels):,} labelled rows of {len(held):,} stream(s) to {output}.")
