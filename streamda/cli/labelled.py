"""`streamda labelled`: list the labels that streams hold, or write them to a file."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.table import Column

from streamda.cli.label import check_sent
from streamda.cli.options import connecting, output_option
from streamda.cli.views.output import console, moment, plain, say, table
from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.files.outputs import check_outputs, private
from streamda.files.sheet import write_labels

_NONE_YET = "there are no labels yet; `streamda review` chooses rows to label"


def labelled(
    client: connecting.Connected,
    output: Annotated[
        Path | None, output_option("OUT", "A .csv to correct, or a .npz to fit.")
    ] = None,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Some streams; else all.")
    ] = None,
    source: connecting.Source = None,
    set_aside: Annotated[
        bool, typer.Option("--set-aside", help="Put labels that are set aside in the .npz too.")
    ] = False,
) -> None:
    """List labels with when and how each was given, or write them to a file.

    `streamda label` sends the corrections in a .csv file. `streamda fit` reads a .npz file.
    """
    if output and output.suffix not in (".npz", ".csv"):
        raise ValueError(f"{output}: end the name in .csv or .npz")
    as_rows = output and output.suffix == ".npz"
    check_outputs({"file of labels" if as_rows else "list of labels": output})
    records = connecting.whole_fleet(client)["streams"]
    ids = ids or [name for name, x in records.items() if source in (None, x["source"])]
    if output and as_rows:
        _write_rows(client, output, ids, records, set_aside)
        return
    labels = [label for name in ids for label in client.labels(name)]
    if output:
        check_sent(client, output)
        write_labels(output, labels)
        say(
            f"Wrote {len(labels):,} labels to {output}. To correct one, fill in its `label`, or "
            "put - there to withdraw it. Then run `streamda label` on the file."
        )
        return
    heads = "stream", "ref", "label", "given", "key", "origin", "in use"
    listing = table(*(Column(head, overflow="fold") for head in heads))
    for x in labels:
        cells = x.stream, x.ref, x.label, moment(x.time), x.key or "-", x.origin
        listing.add_row(*map(plain, cells), "yes" if x.in_use else "no")
    console.print(listing if labels else _NONE_YET)


def _write_rows(
    client: Client, output: Path, ids: list[str], records: Record, set_aside: bool
) -> None:
    ids = [name for name in ids if name not in records or records[name]["labels"]]
    held = {
        name: rows for name in ids if (rows := client.labelled(name, set_aside=set_aside)).labels
    }
    aside = sum(records[name].get("labels_set_aside", 0) for name in ids)
    if aside and not set_aside:
        say(f"Left out {aside:,} labels that are set aside. --set-aside includes them.")
    if len({each.rows.shape[1] for each in held.values()}) > 1:
        raise ValueError("these streams' rows differ in width; name some streams, or a --source")
    if len(sources := {records[name]["source"] for name in held}) > 1:
        raise ValueError(f"name one source with --source: {', '.join(sorted(sources))}")
    if not held:
        raise ValueError("no label is in use, so nothing was written" if aside else _NONE_YET)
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
