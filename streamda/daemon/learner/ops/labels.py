"""Reviews and labels. They are not traffic, so they pass neither the backlog nor the counters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import asdict

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.labels.records import LabelResult
from streamda.adaptation.labels.store import key_of
from streamda.arrays import Matrix
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Command
from streamda.records.entries import KeptRow, RefsReused
from streamda.wire.messages import Refusal


def refs(fleet: Fleet, command: Command) -> Result:
    return Result({"refs": fleet.named(command.names[0]).ask(Adapter.refs)})


def review(fleet: Fleet, command: Command) -> Result:
    request, stream = command.request, fleet.named(command.names[0])
    if not request.keep:
        return Result({"items": stream.ask(lambda adapter: adapter.review(request.n, keep=False))})
    items = stream.tell(lambda adapter: adapter.review(request.n), command.key)
    return Result({"items": items}, recorded=[stream])


def audit(fleet: Fleet, command: Command) -> Result:
    request, stream = command.request, fleet.named(command.names[0])
    items = stream.tell(lambda x: x.audit(request.n, number=request.number), command.key)
    fleet.checkpoints.hurry(stream)
    return Result({"items": items}, recorded=[stream])


def label(fleet: Fleet, command: Command) -> Result:
    parts = fleet.parts.gather(command)
    answers: Any = {k: v for part in parts for k, v in (part.request.answers or {}).items()}
    seen = {k: v for part in parts for k, v in (part.request.seen or {}).items()}
    unseen = _spare_unseen(fleet.named(command.names[0]), answers, seen) if seen else {}
    result = _told(fleet, command, lambda adapter: adapter.label(answers))
    return result._replace(fields=result.fields | unseen)


def _spare_unseen(stream: Stream, answers: Any, seen: dict[str, list[Any]]) -> dict[str, Any]:
    """Take out the answers that would replace a label that their sender has not seen."""
    held, present = {x.id: x for x in stream.ask(Adapter.labels)}, stream.source.class_list.present
    agreed, clashes = [], []
    for id in seen.keys() & answers.keys():
        if id not in held:
            if answers[id] is None and set(seen[id]) - {None}:
                del answers[id]  # To withdraw a label that never arrived would skip its row.
        elif held[id].label not in map(present, (answers[id], *seen[id])):
            clashes.append(held[id])
            del answers[id]
        elif held[id].label not in map(present, seen[id]):
            agreed.append(id)
    return {"agreed": agreed, "clashes": clashes}


def teach(fleet: Fleet, command: Command) -> Result:
    parts = fleet.parts.gather(command)
    labels: Any = [label for part in parts for label in part.request.labels or ()]
    refs: Any = [
        ref for x in parts for ref in x.request.refs or [None] * len(x.request.labels or ())
    ]
    rows = np.concatenate([_rows(fleet, part) for part in parts]) if parts else np.zeros(0)
    return _told(fleet, command, lambda adapter: adapter.teach(rows, labels, refs))


def kept(fleet: Fleet, command: Command) -> Result:
    """The record's rows under every extractor, for whoever has their pictures."""
    stream = fleet.named(command.names[0])
    store, record = stream.ask(lambda adapter: adapter.store), stream.record

    def described(row: KeptRow, embedded: bool) -> dict[str, Any]:
        stands = row.stamp > record.reset_stamp and not row.set_aside
        label = None if row.label is None else store.classes.present(row.label)
        return {
            "key": key_of(row),
            "ref": row.ref,
            "time": row.time,
            "origin": row.origin,
            "labelled": row.label is not None,
            "label": label if stands and command.role != "camera" else None,
            "embedded": embedded,
            "ref_reused": record.get(RefsReused) is not None,
        }

    rows = [described(row, False) for row in store.view.unembedded]
    rows += [described(row, True) for row in store.view.rows]
    withdrawn = [described(row, True) for row in record.all_of(KeptRow) if not len(row.values)]
    return Result({"rows": rows, "withdrawn": withdrawn})


def embed(fleet: Fleet, command: Command) -> Result:
    """Takes this model's vectors for kept rows that have none. It changes no label."""
    stream, keys = fleet.named(command.names[0]), map(str, command.request.refs or ())
    vectors = dict(zip(keys, _rows(fleet, command), strict=False))
    held = [source.kind for source in fleet.registry.sources.values()]
    accepted = stream.tell(lambda adapter: adapter.store.embed(vectors, held))
    stream.follow_record()
    return Result({"accepted": accepted}, recorded=[stream])


def _rows(fleet: Fleet, command: Command) -> Matrix:
    """A command's rows, unless a rollout has changed the extractor since the server saw them."""
    source = fleet.named(command.names[0]).source
    checked = fleet.registry.sources.get(command.request.fingerprint or "", source)
    if not checked.kind.matches(source.kind):
        raise Refusal("wrong_extractor", "a rollout has just changed the stream's extractor")
    return np.frombuffer(command.payload, np.float32).reshape(-1, source.width)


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
