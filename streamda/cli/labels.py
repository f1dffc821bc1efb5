"""`streamda review`, `label` and `labelled`: choose rows to label, send labels, and list them."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import numpy as np
import typer

from streamda.cli.options import argument, connecting, option, output_option
from streamda.cli.views.output import errors, moment, say, table
from streamda.cli.views.status import gain_in_words
from streamda.client.client import Client
from streamda.client.reports import Record, warnings
from streamda.files import sheet
from streamda.files.outputs import check_outputs, private
from streamda.files.table import listing
from streamda.fleet.sources import streams_of


def review(
    client: connecting.Connected,
    id: Annotated[str | None, argument("ID", "One stream, in place of the whole fleet.")] = None,
    n: Annotated[int, option("-n N", "How many rows to ask about.", min=1)] = 20,
    audit: Annotated[
        bool, option("--audit", "Ask about random changed answers, to measure what adapting gains.")
    ] = False,
    output: Annotated[Path | None, output_option("CSV", "Write a file, and open no page.")] = None,
    pictures: Annotated[
        Path | None,
        option("--pictures DIR", "The folder of the rows' pictures.", exists=True, file_okay=False),
    ] = None,
    port: Annotated[int, option("--port", "The page's port.", min=0, max=65_535)] = 8755,
    no_browser: Annotated[bool, option("--no-browser", "Only print the link.")] = False,
) -> None:
    """Label the rows that are most worth it, on a page in the browser or in a CSV file."""
    if output is not None:
        _write_review(client, id, n, output, audit)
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


def _write_review(client: Client, id: str | None, n: int, output: Path, audit: bool) -> None:
    check_outputs({"review": output})
    say(*warnings(client.status(id)), to=errors)
    _check_sent(client, output)
    if not audit:
        sheet.write_sheet(output, offered := client.review(id, n))
        streams = [item.stream for item in offered]
    elif drawn := client.audit(id, n):
        sheet.write_audit(output, drawn)
        streams = [item.stream for item in drawn]
    else:
        say("There is nothing to audit: adapting has changed no answer that is left to label.")
        return
    written = f"Wrote {len(streams):,} rows of {len(set(streams)):,} stream(s) to {output}."
    say(f"{written} Fill in its `label` column, then run `streamda label` on it.")
    if len(streams) < n:
        kind = "whose answer adapting changed" if audit else "to ask about"
        say(f"That is fewer than {n:,}, because the daemon holds no more unlabelled rows {kind}.")


def _check_sent(client: Client, file: Path) -> None:
    """Raise unless the daemons hold every label in a file that is about to be overwritten."""
    try:
        by_stream = _read(file) if file.is_file() and file.stat().st_size else {}
        for stream, lines in by_stream.items():
            held = {name: x.label for x in client.labels(stream) for name in (x.ref, x.id)}
            classes = client.status(stream)["daemon"]["label_classes"]
            for line in lines:
                if sheet.class_meant(line.label, classes) != held.get(line.id):
                    raise ValueError(f"the daemon lacks row {line.number}'s label")
    except ValueError as error:
        advice = "Send it with `streamda label`, delete it, or write to another file"
        raise ValueError(f"{file} may hold unsent labels ({error}). {advice}") from None


def _read(file: Path, stream: str | None = None) -> dict[str, list[sheet.Line]]:
    by_stream = defaultdict(list)
    for line in sheet.read_sheet(file, stream):
        by_stream[line.stream].append(line)
    return by_stream


def label(
    client: connecting.Connected,
    file: Annotated[Path, argument("FILE", "A CSV file with `stream`, `ref` and `label`.")],
    stream: Annotated[
        str | None, option("--stream ID", "The stream of rows that name none.")
    ] = None,
) -> None:
    """Send the labels in a file from `streamda review -o` or `streamda labelled -o`.

    An empty cell is no answer, a second label corrects the first, and - withdraws it.
    """
    if not (by_stream := _read(file, stream)):
        raise ValueError(f"{file} holds no labels; fill in its `label` column")
    problems = []
    for name, lines in by_stream.items():
        try:
            problems += _send(client, name, lines)
        except (ValueError, TimeoutError) as error:
            problems.append(f"row {lines[0].number} and the others of {name}: {error}")
    say(*(f"{file}, {problem}" for problem in problems), to=errors)
    raise typer.Exit(1 if problems else 0)


def _send(client: Client, stream: str, lines: list[sheet.Line]) -> list[str]:
    """Send one stream's labels, and return what was wrong with those that were not taken."""
    classes, before = client.status(stream)["daemon"]["label_classes"], client.labels(stream)
    result = client.label(stream, {x.id: sheet.class_meant(x.label, classes) for x in lines})
    record = client.status(stream)["streams"][stream]
    effect = f"changed {result.changed:.1%} of its answers"
    if record["frozen"] or record["feed"] == "foreign":
        effect = f"take effect once it is {'resumed' if record['frozen'] else 'no longer foreign'}"
    say(f"{stream}: {result.accepted:,} saved, which {effect}.")
    after = {each.id: each.label for each in client.labels(stream)}
    for old in (x for x in before if x.origin != "sent" and after.get(x.id) != x.label):
        change = f"is now {after[old.id]!r}" if old.id in after else "is withdrawn"
        say(f"{stream}: for {old.ref!r}, the label {old.label!r} of {moment(old.time)} {change}.")
    if record["audit_labels"]:
        say(f"{stream}: {gain_in_words(record)}.")
    if record["audit_loss"] and record["serving"] == "source":
        say(f"{stream}: {record['reason']}.")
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
            problems.append(f"row {number}: {text!r:.80} is not a class; use {listing(classes)}")
    return problems


def labelled(
    client: connecting.Connected,
    output: Annotated[
        Path | None, output_option("OUT", "Write a .csv to correct, or a .npz to fit on.")
    ] = None,
    ids: Annotated[list[str] | None, argument("ID", "Some streams, in place of all.")] = None,
    source: connecting.Source = None,
    set_aside: Annotated[bool, option("--set-aside", "Export labels that are set aside.")] = False,
) -> None:
    """List labels with when and how each was given, or write them to a file.

    `streamda label` sends the corrections in a .csv file. `streamda fit` reads a .npz file.
    """
    if output and output.suffix not in (".npz", ".csv"):
        raise ValueError(f"{output}: end the name in .csv or .npz")
    streams = streams_of(client.complete_status(), source)
    if unknown := set(ids or ()).difference(streams):
        raise ValueError(f"there is no stream called {min(unknown)!r}")
    streams = {name: streams[name] for name in ids or streams}
    if output and output.suffix == ".npz":
        _write_rows(client, output, streams, set_aside)
        return
    labels = [label for name in streams for label in client.labels(name)]
    if output:
        check_outputs({"list of labels": output})
        _check_sent(client, output)
        sheet.write_labels(output, labels)
        say(f"Wrote {len(labels):,} labels to {output}. Put corrections in its `label` column.")
        return
    rows = [
        {"stream": x.stream, "ref": x.ref, "label": x.label, "given": moment(x.time)}
        | {"key": x.key or "-", "origin": x.origin, "in use": "yes" if x.in_use else "no"}
        for x in labels
    ]
    say(*table(rows) or ["There are no labels yet. `streamda review` chooses rows to label."])


def _write_rows(client: Client, output: Path, streams: dict[str, Record], set_aside: bool) -> None:
    check_outputs({"file of labels": output})
    if waiting := sum(record["labels_unembedded"] for record in streams.values()):
        say(f"Left out {waiting:,} labels that wait for their pictures to be embedded again.")
    if not set_aside and (aside := sum(x["labels_set_aside"] for x in streams.values())):
        say(f"Left out {aside:,} labels that are set aside. --set-aside includes them.")
    held = {name: client.labelled(name, set_aside=set_aside) for name in streams}
    held = {name: each for name, each in held.items() if each.labels}
    if not held:
        raise ValueError("no label is in use, so nothing was written")
    if len({(streams[name]["source"], each.rows.shape[1]) for name, each in held.items()}) > 1:
        raise ValueError("these streams have different models; name some streams, or a --source")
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
