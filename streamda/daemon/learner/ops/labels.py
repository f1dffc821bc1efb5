"""The ops for reviews and labels. Their rows are not traffic, and are not queued or counted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.labels.view import key_of
from streamda.arrays import Matrix
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.stream import Stream
from streamda.labelling import LabelResult
from streamda.records.entries import KeptRow
from streamda.wire.messages import Refusal


def refs(call: Call) -> Result:
    return Result({"refs": call.stream.ask(Adapter.refs)})


def labels(call: Call) -> Result:
    return Result({"labels": _named(call, call.stream.ask(Adapter.labels))})


def labelled(call: Call) -> Result:
    rows, labels, refs = call.stream.ask(lambda x: x.labelled(set_aside=call.request.set_aside))
    fields = {"shape": rows.shape, "labels": labels, "refs": refs}
    return Result(fields, rows.astype("<f4").tobytes())


def review(call: Call) -> Result:
    stream, n = call.stream, call.request.n
    if not call.request.keep:
        return Result({"items": _named(call, stream.ask(lambda x: x.review(n, keep=False)))})
    items = stream.tell(lambda adapter: adapter.review(n), call.key)
    return Result({"items": _named(call, items)}, saved=[stream])


def audit(call: Call) -> Result:
    stream, request = call.stream, call.request
    items = stream.tell(lambda adapter: adapter.audit(request.n, number=request.number), call.key)
    call.fleet.saver.soon[stream] = True
    return Result({"items": _named(call, items)}, saved=[stream])


def _named(call: Call, items: list[Any]) -> list[dict[str, Any]]:
    return [item._asdict() | {"stream": call.stream.name} for item in items]


def label(call: Call) -> Result:
    answers: Any = call.request.answers
    unseen = _spare_unseen(call.stream, answers, seen) if (seen := call.request.seen) else {}
    return Result(_told(call, lambda x: x.label(answers)) | unseen, saved=[call.stream])


def _spare_unseen(stream: Stream, answers: Any, seen: dict[str, list[Any]]) -> dict[str, Any]:
    """Take out the answers that would replace a label that their sender has not seen."""
    held, present = {x.id: x for x in stream.ask(Adapter.labels)}, stream.source.class_list.present
    agreed, clashes = [], []
    for id in seen.keys() & answers.keys():
        if id not in held:
            if answers[id] is None and set(seen[id]) - {None}:
                del answers[id]  # To withdraw a label that never arrived would skip its row.
        elif held[id].label not in map(present, (answers[id], *seen[id])):
            clashes.append(held[id]._asdict())
            del answers[id]
        elif held[id].label not in map(present, seen[id]):
            agreed.append(id)
    return {"agreed": agreed, "clashes": clashes}


def teach(call: Call) -> Result:
    taught: Any = _rows(call), call.request.labels, call.request.refs
    return Result(_told(call, lambda adapter: adapter.teach(*taught)), saved=[call.stream])


def _told(call: Call, change: Callable[[Adapter], LabelResult]) -> dict[str, Any]:
    if (result := call.stream.tell(change, call.key)).accepted:
        reason = f"{result.accepted:,} label(s) changed {result.changed:.1%} of the answers"
        call.stream.note("labels", reason, call.key)
        call.fleet.saver.soon[call.stream] = True  # The improved model is worth a checkpoint.
    return result._asdict()


def kept(call: Call) -> Result:
    """List the record's rows under every extractor, for whoever has their pictures."""
    store, record = call.stream.ask(lambda adapter: adapter.store), call.stream.record

    def described(row: KeptRow, embedded: bool) -> dict[str, Any]:
        stands = row.stamp > record.stamp_of("reset") and not row.set_aside
        label = None if row.label is None else store.classes.present(row.label)
        return {
            "key": key_of(row),
            "ref": row.ref,
            "time": row.time,
            "origin": row.origin,
            "labelled": row.label is not None,
            "label": label if stands and call.role != "camera" else None,
            "embedded": embedded,
            "ref_reused": record.stamp_of("refs reused") > 0,
        }

    rows = [described(row, False) for row in store.view.unembedded]
    rows += [described(row, True) for row in store.view.rows]
    withdrawn = [described(row, True) for row in record.all_of(KeptRow) if not len(row.values)]
    return Result({"rows": rows, "withdrawn": withdrawn})


def embed(call: Call) -> Result:
    """Take this model's vectors for kept rows that have none. No label changes."""
    vectors = dict(zip(map(str, call.request.refs or ()), _rows(call), strict=False))
    held = [source.kind for source in call.fleet.registry.sources.values()]
    accepted = call.stream.tell(lambda adapter: adapter.store.embed(vectors, held))
    call.stream.change(Adapter.follow_record)
    return Result({"accepted": accepted}, saved=[call.stream])


def _rows(call: Call) -> Matrix:
    """Return the call's rows, unless a rollout has changed the extractor since they were sent."""
    source = call.stream.source
    checked = call.fleet.registry.sources.get(call.request.fingerprint or "", source)
    if not checked.kind.matches(source.kind):
        raise Refusal("wrong_extractor", "a rollout has just changed the stream's extractor")
    return np.frombuffer(call.payload, np.float32).reshape(-1, source.width)


def sync(call: Call) -> Result:
    """Wait for the labels that came with rows to reach the disk. The rows are learned by now."""
    return Result({}, saved=list(filter(None, map(call.fleet.streams.get, call.names))))
