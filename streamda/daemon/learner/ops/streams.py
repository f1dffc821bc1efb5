"""The ops by which an operator controls, deletes and moves a whole stream.

A move to another daemon or name is a `checkpoint` here, an `adopt` there, and a `forget` here.
"""

from hashlib import sha256

from msgspec.structs import replace

from streamda.adaptation.adapter import Adapter
from streamda.daemon import logs
from streamda.daemon.counters import LAST_SEEN, RECEIVED
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.ops.classes import take_changes
from streamda.daemon.learner.stream import Stream, adapter_for
from streamda.daemon.storage.checkpoint import StreamState, decode, encode
from streamda.records import history
from streamda.records.classes import ClassChange
from streamda.records.record import Record
from streamda.wire.messages import Refusal, unknown_stream


def _roll_back(adapter: Adapter) -> None:
    try:
        adapter.rollback()
    except ValueError as error:
        raise Refusal("not_possible", str(error)) from None


_ACTIONS = {
    "freeze": (Adapter.freeze, "frozen: model {} goes on answering, and nothing is learned"),
    "resume": (Adapter.resume, "learning again"),
    "reset": (Adapter.reset, "reset: the source model answers, and learning starts afresh"),
    "rollback": (_roll_back, "rolled back to model {}, and frozen until it is resumed"),
}


def control(call: Call) -> Result:
    if call.request.action == "forget":
        return _forget(call)
    stream, tunings = call.stream, call.fleet.tunings
    stream.learn_held()
    if call.request.action == "reset":
        tunings.abandon(stream)
        stream.error = stream.progress.drifted_at = None
    elif stream.error is not None:
        raise Refusal("not_possible", stream.error)
    if call.request.action == "tune":
        tunings.request(stream)
        return Result({"message": "queued for tuning"})
    (action, done), aside = _ACTIONS[str(call.request.action)], stream.status.labels_set_aside
    stream.tell(action, call.key, call.request.decided_at)
    message = done.format(stream.status.version)
    if (aside := stream.status.labels_set_aside - aside) > 0:
        message += f"; {aside:,} label(s) are set aside until they are given again"
    left = stream.status.labels - stream.status.labels_set_aside
    if left and call.request.action == "rollback":
        message += "" if aside else "; no label was set aside"
        message += f"; {left:,} label(s) stay in use, so correct any that are wrong"
    return Result({"message": message}, saved=[stream], checkpoint=True)


def checkpoint(call: Call) -> Result:
    """Send the stream's fitted state, with its whole record and history."""
    stream, source = call.stream, call.stream.source
    past = history.merged(stream.journal.history(call.fleet.store.records))
    file = encode(stream.name, replace(_state(stream), history=tuple(past)), source.fingerprint)
    fields = {"fingerprint": source.fingerprint, "changes": source.class_list.changes, "left": []}
    return Result(fields | {"daemon": call.fleet.identity, "have": _digest(stream)}, file)


def adopt(call: Call) -> Result:
    """Take a moved stream. If it is here too, the records merge and the better state goes on."""
    fleet, request, stream = call.fleet, call.request, call.stream
    old_name, source = request.old_name or stream.name, fleet.registry.holding(request.fingerprint)
    if request.have == fleet.identity and old_name == stream.name:
        raise Refusal("not_possible", "both endpoints lead to the same daemon; list it once")
    here = _state(stream)
    try:
        name, state = decode(call.payload, source.fingerprint, "it")
        if (name, state.setting) != (old_name, source.settings.setting):
            raise ValueError(f"it is of the stream {name!r} with --setting {state.setting}")
        if state.earlier:
            raise ValueError("it comes from an earlier release; upgrade that daemon first")
        other = adapter_for(source, Record(), state)
    except ValueError as error:
        raise Refusal("bad_payload", f"the checkpoint was not taken: {error}") from None
    if source.name != stream.source.name or not source.kind.matches(stream.source.kind):
        raise Refusal("wrong_source", "this daemon's stream of that name takes other vectors")

    take_changes(fleet, source.name, tuple(ClassChange(*each) for each in request.changes or ()))
    plan = fleet.registry.plans[source.name]
    if model := plan.exceptions.get(old_name):  # The stream alone was given this model.
        fleet.save_plan(replace(plan, exceptions=plan.exceptions | {stream.name: model}))
    stream.record.merge(state.adapter.record)
    stream.journal.unsaved += state.history
    if not stream.counts[RECEIVED]:
        stream.counts[LAST_SEEN] = 0  # Otherwise the move would hide a camera's silence.
    if _merit(state, stream.record) >= _merit(here, stream.record):
        other = stream.ask(lambda adapter: adapter)
        fleet.tunings.abandon(stream)
        stream.restore(source, state)
        stream.progress.supersede(here.progress.since)
    else:
        stream.change(Adapter.follow_record)
    if other.status().rows:  # `other` is the copy that does not go on.
        stream.change(lambda adapter: adapter.missed_rows(other))
    fleet.changed(stream)
    fleet.check_model(stream)
    if old_name == stream.name:
        stream.note("move", "moved to another daemon", call.key)
    else:
        stream.note("rename", f"renamed from {old_name}", call.key)
    logs.info("stream adopted", stream=stream.name)
    return Result({}, saved=[stream], checkpoint=True)


def _forget(call: Call) -> Result:
    """Delete a stream. One that has moved is deleted only if its record is as it was copied."""
    name, has_moved = call.names[0], call.request.have is not None
    if has_moved and call.request.have != _digest(call.stream):
        raise Refusal("busy", "the stream got a label or a command during its move; move it again")
    # The plan is saved first, because the server keeps the stream if anything here fails.
    for plan in call.fleet.registry.plans.values():
        # A stream that has only moved may come back, and keeps any model that it alone was given.
        if name in plan.exceptions and (call.request.old_name or not has_moved):
            others = {each: model for each, model in plan.exceptions.items() if each != name}
            call.fleet.save_plan(replace(plan, exceptions=others))
    if not call.fleet.forget(name, moved=has_moved):
        raise unknown_stream(name)
    logs.info("stream forgotten", stream=name)
    return Result({"message": "forgotten: its rows, labels, history and metrics are deleted"})


def _digest(stream: Stream) -> str:
    ranks = sorted((each.subject, each.rank) for each in stream.record.entries())
    return sha256(repr(ranks).encode()).hexdigest()


def _merit(state: StreamState, record: Record) -> tuple[int, ...]:
    """Rank a fitted state first by the operator's decisions that it follows, then by its rows.

    A move that was cut short can leave a frozen copy that has learned nothing, and it never wins.
    """
    adapter, counts = state.adapter, state.adapter.counts
    follows_reset = adapter.followed.reset >= record.stamp_of("reset")
    stays_frozen = record.hold.frozen and adapter.versions.frozen
    same_freeze = stays_frozen and adapter.followed.hold == record.hold.since
    return same_freeze, stays_frozen, follows_reset, counts.rows_learned > 0, counts.rows


def _state(stream: Stream) -> StreamState:
    if (state := stream.state()) is None:
        raise Refusal("not_possible", str(stream.error))
    return state
