"""Reviews and labels. They are not traffic, so they pass neither the backlog nor the counters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import asdict

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.labels.records import LabelResult
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Command


def refs(fleet: Fleet, command: Command) -> Result:
    return Result({"refs": fleet.named(command.names[0]).ask(Adapter.refs)})


def review(fleet: Fleet, command: Command) -> Result:
    request, stream = command.request, fleet.named(command.names[0])
    if not request.keep:
        return Result({"items": stream.ask(lambda adapter: adapter.review(request.n, keep=False))})
    items = stream.tell(lambda adapter: adapter.review(request.n), command.key)
    return Result({"items": items}, recorded=[stream])


def label(fleet: Fleet, command: Command) -> Result:
    parts = fleet.parts.gather(command)
    answers: Any = {k: v for part in parts for k, v in (part.request.answers or {}).items()}
    return _told(fleet, command, lambda adapter: adapter.label(answers))


def teach(fleet: Fleet, command: Command) -> Result:
    parts = fleet.parts.gather(command)
    labels: Any = [label for part in parts for label in part.request.labels or ()]
    refs: Any = [
        ref for x in parts for ref in x.request.refs or [None] * len(x.request.labels or ())
    ]
    values = np.frombuffer(b"".join(part.payload for part in parts), np.float32)
    rows = values.reshape(len(labels), -1) if labels else values
    return _told(fleet, command, lambda adapter: adapter.teach(rows, labels, refs))


def _told(fleet: Fleet, command: Command, change: Callable[[Adapter], LabelResult]) -> Result:
    stream = fleet.named(command.names[0])
    if command.request.more:
        return Result(asdict(LabelResult(0, [], [])))
    if (result := stream.tell(change, command.key)).accepted:
        reason = f"{result.accepted:,} label(s) changed {result.changed:.1%} of the answers"
        stream.record.note("labels", reason, stream.status.version, command.key)
        fleet.checkpoints.hurry(stream)
    return Result(asdict(result), recorded=[stream])


def labelled(fleet: Fleet, command: Command) -> Result:
    rows, labels, refs = fleet.named(command.names[0]).ask(
        lambda adapter: adapter.labelled(set_aside=command.request.set_aside)
    )
    fields = {"shape": rows.shape, "labels": labels, "refs": refs}
    return Result(fields, rows.astype("<f4").tobytes())


def labels(fleet: Fleet, command: Command) -> Result:
    return Result({"labels": fleet.named(command.names[0]).ask(Adapter.labels)})


def sync(fleet: Fleet, command: Command) -> Result:
    """The server passes a `sync` on once its rows are learned, if they brought labels."""
    streams = list(filter(None, map(fleet.streams.get, command.names)))
    return Result({}, recorded=streams)
