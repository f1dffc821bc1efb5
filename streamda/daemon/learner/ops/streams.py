"""Status, export and control."""

import time
from hashlib import sha256
from typing import Any

from streamda import __version__
from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops.moves import check_unchanged
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Command
from streamda.daemon.registry import Source
from streamda.records import history as histories
from streamda.wire.messages import Refusal, Request, unknown_stream

_DONE = {
    "freeze": "frozen: model {version} goes on answering, and nothing is learned",
    "resume": "learning again",
    "reset": "reset: the source model answers, and learning starts afresh",
    "rollback": "rolled back to model {version}, and frozen until it is resumed",
}


def status(fleet: Fleet, command: Command) -> Result:
    """Report on streams. It runs in its own thread, so it reads only what is replaced whole."""
    one = command.request.stream is not None
    streams = list(filter(None, map(fleet.find, command.names)))
    if one and not streams:
        raise unknown_stream(command.names[0])
    reports = {
        stream.name: stream.report(fleet.tunings.describe(stream), decisions=one)
        for stream in streams
    }
    registry = fleet.registry
    sources = {
        name: _described(registry.target(name))
        | {
            "previous": plan.previous,
            "exceptions": {n: x for n, x in plan.exceptions.items() if n in command.names},
            "pending": fleet.rollouts.pending(name),
        }
        for name, plan in registry.plans.items()
        if command.request.source in (None, name)
    }
    source = (
        streams[0].source if one else registry.target(command.request.source or next(iter(sources)))
    )
    daemon = {
        "version": __version__,
        "role": command.role,
        **_described(source),
        "sources": sources,
        "tuning": fleet.tunings.words,
        "stale_after": fleet.settings.stale_after,
        "checkpoint_error": fleet.records.error or fleet.checkpoints.error,
    }
    return Result({"streams": reports, "daemon": daemon})


def history(fleet: Fleet, command: Command) -> Result:
    """Report a stream's hours and events. Like `status`, it runs in its own thread."""
    if (stream := fleet.find(command.names[0])) is None:
        raise unknown_stream(command.names[0])
    found = histories.report(fleet.history_of(stream), stream.source.class_list.present)
    if command.role == "camera":  # A camera need not know who else has a key.
        found["events"] = [event | {"key": None} for event in found["events"]]
    return Result(found)


def report(fleet: Fleet, command: Command) -> Result:
    """Keep what a sender says of the stream's camera, for status and metrics."""
    fleet.named(command.names[0]).reported = command.request.camera, time.time()
    return Result({})


def _described(source: Source) -> dict[str, Any]:
    return {
        "width": source.width,
        "classes": source.classes[: len(source.classes) - source.is_open],
        "outputs": source.classes,
        "label_classes": source.class_list.names,
        "renamed_classes": source.class_list.renamed(),
        "columns": source.columns,
        "extractor": source.extractor,
        "trainable": source.model.pictures is not None,
        "fingerprint": source.fingerprint,
    }


def export(fleet: Fleet, command: Command) -> Result:
    from streamda.dann.export import to_arrays, to_onnx  # Importing ONNX would slow every start.

    request, stream = command.request, fleet.named(command.names[0])
    predictor, source = stream.predictor, stream.source
    if request.format == "onnx":
        origin = {"extractor": source.model.extractor, "source": source.fingerprint}
        file = to_onnx(predictor, source.class_list.of_output, stream=stream.name, **origin)
    else:
        try:
            file = to_arrays(predictor, source.class_list.of_output)
        except ValueError as error:
            raise Refusal("not_possible", str(error)) from None
    fields = {"model": predictor.version, "kind": predictor.kind}
    return Result(fields, b"" if request.have == sha256(file).hexdigest() else file)


def control(fleet: Fleet, command: Command) -> Result:
    action = str(command.request.action)
    if action == "forget":
        return _forget(fleet, command.names[0], command.request)
    stream = fleet.named(command.names[0])
    if action == "reset":
        fleet.tunings.abandon(stream)
    elif stream.error is not None:
        raise Refusal("not_possible", stream.error)
    if action == "tune":
        fleet.tunings.request(stream)
        return Result({"message": "queued for tuning"})
    aside = stream.status.labels_set_aside
    stream.control(action, command.key, command.request.decided_at)
    if stream.error is not None:
        raise Refusal("internal", stream.error)
    message = _DONE[action].format(version=stream.status.version)
    if (aside := stream.status.labels_set_aside - aside) > 0:
        message += f"; {aside:,} label(s) are set aside until they are given again"
    return Result({"message": message}, recorded=[stream], checkpoint=stream)


def _forget(fleet: Fleet, name: str, request: Request) -> Result:
    if request.have is not None:
        check_unchanged(fleet.named(name), request.have)
    try:
        if not fleet.forget(name, moved=request.have is not None):
            raise unknown_stream(name)
        if request.have is None or request.old_name:  # A stream that only moves may come back.
            fleet.rollouts.pass_on_exception(name)
    except OSError as error:
        raise Refusal("not_possible", f"its files cannot be deleted: {error}") from None
    logs.info("stream forgotten", stream=name)
    return Result({"message": "forgotten: its rows, labels, history and metrics are deleted"})
