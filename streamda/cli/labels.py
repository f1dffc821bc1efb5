"""`streamda review`, `label` and `labelled`: choose rows to label, send labels, and list them."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import numpy as np
import typer
from rich.table import Column

from streamda.cli.options import connecting, output_option
from streamda.cli.views.output import console, errors, moment, plain, say, table
from streamda.cli.views.status import gain_in_words
from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.files.outputs import check_outputs, private
from streamda.files.sheet import (
    Line,
    class_meant,
    read_sheet,
    write_audit,
    write_labels,
    write_sheet,
)
from streamda.files.table import listing
from streamda.fleet.sources import streams_of, whole_fleet

_NONE_YET = "there are no labels yet; `streamda review` chooses rows to label"


def review(
    client: connecting.Connected,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One stream; else the whole fleet.")
    ] = None,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many rows.")] = 20,
    audit: Annotated[
        bool, typer.Option("--audit", help="Draw changed answers at random, to measure the gain.")
    ] = False,
    output: Annotated[
        Path | None, output_option("OUT.csv", "For a spreadsheet, and no page.")
    ] = None,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="Where the refs lead."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The page's, on loopback.")] = 8755,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Label the rows that are most worth it, on a page in the browser or in a CSV file."""
    if output is not None:
        _write_review(client, id, n, output, audit=audit)
        return

    from streamda.pictures.refs import PictureFolder
    from streamda.web.classes import Classes
    from streamda.web.fleet import Fleet
    from streamda.web.models import Models
    from streamda.web.server import Server

    fleet = Fleet(client, PictureFolder(pictures) if pictures else None, n)
    models = Models(client, None, pictures)
    server = Server([fleet.routes(), Classes(client).routes(), models.routes()], port)
    shown = {"view": "audit" if audit else None, "camera": id}
    fragment = f"#{urlencode({k: v for k, v in shown.items() if v})}".removesuffix("#")
    say(f"The page is at {server.link}{fragment}", "Ctrl-C stops it.")
    if not no_browser:
        typer.launch(server.launch_link + fragment)
    server.run()
    models.job.stop()


def _write_review(client: Client, id: str | None, n: int, output: Path, *, audit: bool) -> None:
    check_outputs({"review": output})
    if id is None:
        away = client.status()["unreachable"]
        say(*(f"Left out the streams of {name} ({why})." for name, why in away.items()), to=errors)
    _check_sent(client, output)
    if not audit:
        write_sheet(output, offered := client.review(id, n))
        streams = [item.stream for item in offered]
    elif drawn := client.audit(id, n):
        write_audit(output, drawn)
        streams = [item.stream for item in drawn]
    else:
        say("There is nothing to audit: adapting has changed no answer that is left to label.")
        return
    say(
        f"Wrote {len(streams):,} rows of {len(set(streams)):,} stream(s) to {output}. "
        "Fill in its `label` column, then run `streamda label` on it."
    )


def label(
    client: connecting.Connected,
    file: Annotated[Path, typer.Argument(help="A CSV file with `stream`, `ref` and `label`.")],
    stream: Annotated[
        str | None, typer.Option(metavar="ID", help="The stream of rows that name none.")
    ] = None,
) -> None:
    """Send the labels in a file from `streamda review -o` or `streamda labelled -o`.

    An empty cell is no answer, a second label corrects the first, and - withdraws it.
    """
    by_stream = defaultdict(list)
    for line in read_sheet(file, stream):
        by_stream[line.stream].append(line)
    if not by_stream:
        raise ValueError(f"{file} holds no labels; fill in its `label` column")
    failed = False
    for name, lines in by_stream.items():
        try:
            problems = _send(client, name, lines)
        except (ValueError, TimeoutError) as error:
            problems = [f"row {lines[0].number} and the others of {name}: {error}"]
        say(*(f"{file}, {problem}" for problem in problems), to=errors)
        failed |= bool(problems)
    if failed:
        raise typer.Exit(1)


def _send(client: Client, stream: str, lines: list[Line]) -> list[str]:
    """Send one stream's labels, and return what was wrong with those that were not taken."""
    report = client.status(stream)
    classes, record = _label_classes(report), report["streams"][stream]
    held = client.labels(stream) if "labels_set_aside" in record else []  # 0.2.0 lists none
    result = client.label(stream, {line.id: class_meant(line.label, classes) for line in lines})
    effect = f"which changed {result.changed:.1%} of its answers"
    if record["frozen"] or record["feed"] == "foreign":
        effect = "which take effect once " + (
            "it is resumed" if record["frozen"] else f"its feed is no longer {record['feed']}"
        )
    say(f"{stream}: {result.accepted:,} saved, {effect}.")
    now = {each.id: each.label for each in held and client.labels(stream)}
    for old in (x for x in held if x.origin != "sent" and now.get(x.id) != x.label):
        given = f"{old.label!r} of {moment(old.time)}" + (f" (key {old.key})" if old.key else "")
        change = f"is now {now[old.id]!r}" if old.id in now else "is withdrawn"
        say(f"{stream}: for {old.ref!r}, the label {given} {change}.")
    after = client.status(stream)["streams"][stream]
    if after.get("gain_low") not in (None, record.get("gain_low")):
        say(f"{stream}: {gain_in_words(after)}.")
        if after["audit_loss"] and after["serving"] == "source":
            say(f"{stream}: {after['reason']}.")
    problems, unknown_refs = [], set(result.unknown_refs)
    ambiguous = unknown_refs.intersection(client.refs(stream) if unknown_refs else ())
    for number, _, ref, text, id in lines:
        if id in ambiguous:
            problems.append(
                f"row {number}: the ref {ref!r} has named several rows of {stream}; "
                "`streamda labelled` and `streamda review` write files that tell them apart"
            )
        elif id in unknown_refs:
            problems.append(f"row {number}: {stream} holds no row with the ref {ref!r}")
        elif text in result.unknown_classes:
            problems.append(f"row {number}: {text!r:.80} is none of the classes {listing(classes)}")
    return problems


def _label_classes(report: Record) -> Any:
    return report["daemon"].get("label_classes", report["daemon"]["outputs"])  # 0.2.0 adds none


def _check_sent(client: Client, file: Path) -> None:
    """Raise unless the daemons hold every label in a file that is about to be overwritten."""
    try:
        lines = read_sheet(file) if file.is_file() and file.stat().st_size else []
        for stream in dict.fromkeys(line.stream for line in lines):
            held = {name: x.label for x in client.labels(stream) for name in (x.ref, x.id)}
            classes = _label_classes(client.status(stream))
            for number, named, _, text, id in lines:
                if named == stream and class_meant(text, classes) != held.get(id):
                    raise ValueError(f"the daemon lacks row {number}'s label: run `streamda label`")
    except ValueError as error:
        problem = f"{file} may hold unsent labels, so it stays as it is ({error})"
        raise ValueError(f"{problem}. Delete it, or write to another file") from None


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
    report = whole_fleet(client)
    records, ids = report["streams"], ids or list(streams_of(report, source))
    if output and as_rows:
        _write_rows(client, output, ids, records, set_aside)
        return
    labels = [label for name in ids for label in client.labels(name)]
    if output:
        _check_sent(client, output)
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
    if waiting := sum(records.get(name, {}).get("labels_unembedded", 0) for name in ids):
        say(f"Left out {waiting:,} labels that wait for their pictures to be embedded again.")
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
        unused = "no label is in use, so nothing was written"
        raise ValueError(unused if aside or waiting else _NONE_YET)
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
