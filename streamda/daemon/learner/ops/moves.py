"""Moves a stream to another daemon or name: `checkpoint` here, `adopt` there, `forget` here."""

from hashlib import sha256
from io import BytesIO

from msgspec.structs import replace

from streamda.adaptation.adapter import Adapter
from streamda.daemon import logs
from streamda.daemon.counters import LAST_SEEN, RECEIVED
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.classes import take_changes
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.learner.stream import Stream, restored
from streamda.daemon.link import Command
from streamda.daemon.registry import Source
from streamda.daemon.storage import checkpoint as stored
from streamda.daemon.storage.earlier_labels import with_record
from streamda.daemon.storage.schema import StreamState
from streamda.records import history
from streamda.records.classes import ClassChange
from streamda.records.record import Record
from streamda.wire.messages import Refusal, encode


def checkpoint(fleet: Fleet, command: Command) -> Result:
    """The stream's fitted state, with its whole record and history."""
    stream = fleet.named(command.names[0])
    state = replace(_state(stream), history=tuple(history.merged(fleet.history_of(stream))))
    fingerprint = stream.source.fingerprint
    fields = {
        "fingerprint": fingerprint,
        "daemon": fleet.identity,
        "have": _digest(stream),
        "left": [],
        "changes": stream.source.class_list.changes,
    }
    return Result(fields, b"".join(stored.encode(stream.name, state, fingerprint)))


def adopt(fleet: Fleet, command: Command) -> Result:
    """Take a moved stream. If it is here too, the records merge and the better state goes on."""
    request, stream = command.request, fleet.named(command.names[0])
    old_name = request.old_name or stream.name
    if request.have == fleet.identity and old_name == stream.name:
        raise Refusal("not_possible", "both endpoints lead to the same daemon; list it once")
    source, here = fleet.registry.holding(request.fingerprint), _state(stream)
    state, other = _decoded(command.payload, source, old_name)
    if source.name != stream.source.name or not source.kind.matches(stream.source.kind):
        raise Refusal("wrong_source", "here, a stream of this name is for other vectors")

    take_changes(fleet, source.name, tuple(ClassChange(*x) for x in request.changes or ()))
    if old_name != stream.name:
        try:
            fleet.rollouts.pass_on_exception(old_name, stream.name)
        except OSError as error:
            raise Refusal("not_possible", f"the new name cannot be saved: {error}") from None
    stream.record.merge(state.adapter.record)
    stream.record.add_history(state.history)
    if not stream.counts[RECEIVED]:
        stream.counts[LAST_SEEN] = 0  # or the move would hide a camera's silence
    if _merit(state, stream.record) >= _merit(here, stream.record):
        other = stream.ask(lambda adapter: adapter)
        fleet.install(stream, source, replace(state, since=here.since))
        stream.supersede()
    else:
        stream.follow_record()
        fleet.rollouts.consider(stream)
    if other.status().rows:  # the copy that does not go on
        stream.missed_rows(other)
    reason = "moved to another daemon" if old_name == stream.name else f"renamed from {old_name}"
    kind = "move" if old_name == stream.name else "rename"
    stream.record.note(kind, reason, stream.status.version, command.key)
    logs.info("stream adopted", stream=stream.name)
    return Result({}, recorded=[stream], checkpoint=stream)


def check_unchanged(stream: Stream, have: str) -> None:
    """Refuse to delete a moved stream whose record has changed since it was copied."""
    if have != _digest(stream):
        raise Refusal(
            "busy", "the stream was given labels while it was copied, or a command; move it again"
        )


def _merit(state: StreamState, record: Record) -> tuple[int, ...]:
    """Ranks a fitted state: first by the operator's decisions that it follows, then by its rows."""
    adapter = state.adapter
    stays_frozen = record.hold.frozen and adapter.versions.frozen
    same_freeze = stays_frozen and adapter.followed.hold == record.hold.since
    return (
        same_freeze,
        stays_frozen,
        adapter.followed.reset >= record.reset_stamp,
        adapter.counts.rows,
    )


def _decoded(file: bytes, source: Source, stream: str) -> tuple[StreamState, Adapter]:
    try:
        name, state = stored.decode(BytesIO(file), len(file), source.fingerprint, "it")
        if (name, state.setting) != (stream, source.settings.setting):
            raise ValueError(f"it is of the stream {name!r} with --setting {state.setting}")
        state = with_record(state, source)
        return state, restored(source, state.adapter, Record())
    except ValueError as error:
        raise Refusal("bad_payload", f"the checkpoint was not taken: {error}") from None


def _state(stream: Stream) -> StreamState:
    if (state := stream.state()) is None:
        raise Refusal("not_possible", str(stream.error))
    return state


def _digest(stream: Stream) -> str:
    ranks = sorted((each.subject, each.rank) for each in stream.record.entries())
    return sha256(encode(ranks)).hexdigest()
