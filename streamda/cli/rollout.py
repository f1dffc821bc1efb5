"""`streamda rollout`: hand a new source model to running daemons, or go back."""

import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from streamda.cli.options import connecting
from streamda.cli.views.output import errors, say
from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.client.transfers import upload
from streamda.wire.messages import MAX_MODEL_BYTES, check_file_size

LOOK_SECONDS = 0.5

Pictures = Annotated[
    Path | None,
    typer.Option(metavar="DIR", exists=True, file_okay=False, help="The cameras' crops."),
]


def rollout(
    client: connecting.Connected,
    model: Annotated[Path | None, typer.Argument(help="The new source model.")] = None,
    stream: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this stream; repeatable.")
    ] = None,
    source: connecting.Source = None,
    back: Annotated[bool, typer.Option("--back", help="Undo the last rollout.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Compare, and stop.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if the model is unproven or scores worse.")
    ] = False,
    pictures: Pictures = None,
) -> None:
    """Hand a new source model to running daemons. Each stream keeps its rows and labels."""
    from streamda.cli.views.rollout import describe, doubts
    from streamda.model.source import SourceModel

    if back == (model is not None):
        raise ValueError("name the new model's file, or pass --back")
    if model and model.is_file():
        check_file_size(model.stat().st_size, MAX_MODEL_BYTES)
    new = SourceModel.load(model) if model else None
    report = connecting.whole_fleet(client)
    source = _source(report, stream or [], source, model)
    plans = [daemon["sources"][source] for daemon in report["daemons"].values()]
    request: Record = {"source": source, "streams": stream or None}
    if back:
        request["fingerprint"] = _earlier_model(plans, stream)
    file = model.read_bytes() if model else b""

    def send(endpoint: str, **fields: Any) -> Record:
        return upload(partial(client.ask, endpoint, "rollout", **request, **fields), file)

    # Every daemon checks the model before any takes it.
    trials = [send(each, dry_run=True) for each in client.endpoints]
    against = list(doubts(trials, plans, new))
    say(*describe(trials, plans, new), *against)
    if dry_run:
        return
    if against and not (back or force or _confirmed()):
        raise ValueError(f"nothing was rolled out. {against[0]} Add --force to go on all the same")
    try:
        for endpoint in client.endpoints:
            send(endpoint)
        _wait(client, source)
        _embed_labels(client, source, pictures)
    except (ValueError, TimeoutError) as error:
        raise ValueError(f"{error}. Run `streamda rollout` again to finish") from None
    say("Gone back." if back else "Rolled out. `streamda rollout --back` undoes it.")


def _confirmed() -> bool:
    return sys.stdin.isatty() and typer.confirm("Roll it out all the same?")


def _source(report: Record, streams: list[str], named: str | None, model: Path | None) -> str:
    if unknown := [name for name in streams if name not in report["streams"]]:
        raise ValueError(f"there is no stream called {unknown[0]!r}; `streamda status` lists them")
    served = set.intersection(*(set(each["sources"]) for each in report["daemons"].values()))
    names = {report["streams"][name]["source"] for name in streams} | {named} - {None}
    names = names or ({model.stem} if model and model.stem in served else served)
    if len(names) != 1 or not names <= served:
        raise ValueError(
            "a rollout is for one source that every daemon serves, and only its streams; "
            f"name it with --source: {', '.join(sorted(served)) or 'they share no name'}"
        )
    return str(*names)


def _earlier_model(plans: list[Record], streams: list[str] | None) -> str:
    """Streams that went first return to the others' model. Otherwise all go back a step."""
    for plan in plans:
        ahead = {name for name, model in plan["exceptions"].items() if model != plan["previous"]}
        if ahead.intersection(streams or ahead):
            return str(plan["fingerprint"])
    for plan in plans:
        if plan["previous"]:
            return str(plan["previous"])
    raise ValueError("there is no rollout to undo")


def _embed_labels(client: Client, source: str, pictures: Path | None) -> None:
    """Embed the labelled pictures for a new backbone, or say how many labels wait for that."""
    streams = {name: x for name, x in client.status()["streams"].items() if x["source"] == source}
    waiting = {name: n for name, each in streams.items() if (n := each.get("labels_unembedded"))}
    if waiting and pictures:
        from streamda.cameras.following import Served, embed_again, served_for
        from streamda.cli.views.refit import without_picture

        served, missing = dict[str, Served](), {}
        for name in waiting:
            own = served[name] = served_for(client, name, served.values(), None)
            missing[name] = embed_again(client, name, client.kept(name), own.backbone, pictures)
        embedded = sum(waiting.values()) - sum(map(len, missing.values()))
        say(f"Embedded the pictures of {embedded:,} label(s).", *without_picture(missing))
    elif waiting:
        say(
            f"{sum(waiting.values()):,} label(s) are kept, and wait for their pictures to be "
            "embedded again. `watch` does that by itself; without it, pass --pictures."
        )


def _wait(client: Client, source: str) -> None:
    with errors.status("") as spinner:
        while True:
            daemons = {each: client.ask(each, "status")[0]["daemon"] for each in client.endpoints}
            if not (pending := sum(x["sources"][source]["pending"] for x in daemons.values())):
                return
            spinner.update(f"{pending:,} streams to go. The daemons go on if you press Ctrl-C.")
            time.sleep(LOOK_SECONDS)
