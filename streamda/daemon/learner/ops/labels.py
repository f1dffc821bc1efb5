"""Reviews and labels. They are not traffic, so they pass neither the backlog nor the counters."""

import time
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
    return Result({"refs": fleet.named(command.names[0]).ask(lambda adapter: adapter.refs())})


def review(fleet: Fleet, command: Command) -> Result:
    request, stream = command.request, fleet.named(command.names[0])
    if not request.keep:
        return Result({"items": stream.ask(lambda adapter: adapter.review(request.n, keep=False))})
    offered = stream.status.to_review
    items = stream.tell(lambda adapter: adapter.review(request.n))
    return Result({"items": items}, changed=stream if len(items) > offered else None)


def label(fleet: Fleet, command: Command) -> Result:
    answers: Any = command.request.answers
    return _told(fleet, command, lambda adapter: adapter.label(answers))


def teach(fleet: Fleet, command: Command) -> Result:
    labels: Any = command.request.labels
    refs: Any = command.request.refs
    values = np.frombuffer(command.payload, np.float32)
    rows = values.reshape(len(labels), -1) if labels else values
    return _told(fleet, command, lambda adapter: adapter.teach(rows, labels, refs))


def _told(fleet: Fleet, command: Command, change: Callable[[Adapter], LabelResult]) -> Result:
    stream = fleet.named(command.names[0])
    result, stream.told_at = stream.tell(change), time.time()
    return Result(asdict(result), changed=stream)


def labelled(fleet: Fleet, command: Command) -> Result:
    rows, labels, refs = fleet.named(command.names[0]).ask(lambda adapter: adapter.labelled())
    fields = {"shape": rows.shape, "labels": labels, "refs": refs}
    return Result(fields, rows.astype("<f4").tobytes())
