"""Reviews and labels. They are not traffic, so they pass neither the backlog nor the counters."""

from typing import Any

import numpy as np
from msgspec.structs import asdict

from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Command


def refs(fleet: Fleet, command: Command) -> Result:
    return Result({"refs": fleet.named(command.names[0]).ask(lambda adapter: adapter.refs())})


def review(fleet: Fleet, command: Command) -> Result:
    request, stream = command.request, fleet.named(command.names[0])
    if not request.keep:
        return Result({"items": stream.ask(lambda adapter: adapter.review(request.n, keep=False))})
    offered = stream.status.to_review
    items = stream.tell(lambda adapter: adapter.review(request.n))
    return Result({"items": items}, changed=stream if len(items) > offered else None)


def label(fleet: Fleet, command: Command) -> Result:
    stream = fleet.named(command.names[0])
    answers: Any = command.request.answers
    return Result(asdict(stream.tell(lambda adapter: adapter.label(answers))), changed=stream)


def teach(fleet: Fleet, command: Command) -> Result:
    request, stream = command.request, fleet.named(command.names[0])
    rows = np.frombuffer(command.payload, np.float32).reshape(-1, stream.source.width)
    told: tuple[Any, Any] = request.labels, request.refs
    return Result(asdict(stream.tell(lambda adapter: adapter.teach(rows, *told))), changed=stream)


def labelled(fleet: Fleet, command: Command) -> Result:
    rows, labels, refs = fleet.named(command.names[0]).ask(lambda adapter: adapter.labelled())
    fields = {"shape": rows.shape, "labels": labels, "refs": refs}
    return Result(fields, rows.astype("<f4").tobytes())
