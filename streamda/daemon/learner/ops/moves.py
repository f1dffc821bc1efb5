"""A stream's way to another daemon: `checkpoint` here, `adopt` there, and then `forget` here."""

from hashlib import sha256
from io import BytesIO
from uuid import uuid4

from msgspec.structs import replace

from streamda.adaptation.adapter import Adapter, takes_rows_of
from streamda.daemon import logs
from streamda.daemon.counters import LAST_SEEN, RECEIVED
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.learner.stream import Stream, restored
from streamda.daemon.link import Command
from streamda.daemon.registry import Source
from streamda.daemon.storage import checkpoint as stored
from streamda.daemon.storage.merging import merged
from streamda.daemon.storage.schema import StreamState
from streamda.wire.messages import Refusal, encode

# Under two spellings of its endpoint, a daemon would adopt its own stream and then forget it.
_DAEMON = uuid4().hex


def checkpoint(fleet: Fleet, command: Command) -> Result:
    """Under its present model, or under one of those that the reply lists as `left`."""
    stream = fleet.named(command.names[0])
    left = fleet.rollouts.labels_left(stream)
    fingerprint = command.request.fingerprint or stream.source.fingerprint
    if fingerprint != stream.source.fingerprint and fingerprint not in left:
        raise Refusal("not_possible", "the stream has left no labels with that model")
    state = left.get(fingerprint) or _state(stream)
    fields = {"fingerprint": fingerprint, "daemon": _DAEMON, "have": _labels_digest(stream)}
    file = b"".join(stored.encode(stream.name, state, fingerprint))
    return Result(fields | {"left": list(left)}, file)


def adopt(fleet: Fleet, command: Command) -> Result:
    """If the stream is here too, the copy that has seen more rows goes on, with all labels."""
    if command.request.have == _DAEMON:
        raise Refusal("not_possible", "both endpoints lead to the same daemon; list it once")
    stream = fleet.named(command.names[0])
    source, here = fleet.registry.holding(command.request.fingerprint), _state(stream)
    state = _decoded(command.payload, source, stream)
    if source.name != stream.source.name or not takes_rows_of(source.model, stream.source.model):
        raise Refusal("wrong_source", "here, a stream of this name is for other vectors")

    if state.adapter.counts.rows < here.adapter.counts.rows:
        source, state = stream.source, merged(here, state)
    else:
        previous = here.previous if source is stream.source else None
        state = replace(merged(state, here), since=here.since, previous=previous)
    if not stream.counts[RECEIVED]:
        stream.counts[LAST_SEEN] = 0  # or the move would hide a camera's silence
    fleet.install(stream, source, state)
    stream.supersede()
    logs.info("stream adopted", stream=stream.name)
    return Result({}, changed=stream)


def adopt_left(fleet: Fleet, command: Command) -> Result:
    """Labels of another extractor wait on disk until the stream goes back to their model."""
    stream = fleet.named(command.names[0])
    source = fleet.registry.holding(command.request.fingerprint)
    if takes_rows_of(stream.source.model, source.model):
        raise Refusal("not_possible", "that model is of the stream's present extractor")
    fleet.rollouts.leave(source, stream, _decoded(command.payload, source, stream))
    return Result({})


def check_unchanged(stream: Stream, have: str) -> None:
    if have != _labels_digest(stream):
        raise Refusal("busy", "the stream was given labels while it was copied; move it again")


def _decoded(file: bytes, source: Source, stream: Stream) -> StreamState:
    try:
        name, state = stored.decode(BytesIO(file), len(file), source.fingerprint, "it")
        if (name, state.setting) != (stream.name, source.settings.setting):
            raise ValueError(f"it is of the stream {name!r} with --setting {state.setting}")
        restored(source, state.adapter)
    except ValueError as error:
        raise Refusal("bad_payload", f"the checkpoint was not taken: {error}") from None
    return state


def _state(stream: Stream) -> StreamState:
    if (state := stream.state()) is None:
        raise Refusal("not_possible", str(stream.error))
    return state


def _labels_digest(stream: Stream) -> str:
    return sha256(encode([stream.told_at, stream.ask(Adapter.labelled)[1:]])).hexdigest()
