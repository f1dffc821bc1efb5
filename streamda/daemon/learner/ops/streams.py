"""The ops that export a stream's model, and that carry out an operator's commands."""

from hashlib import sha256

from streamda.adaptation.adapter import Adapter
from streamda.daemon import logs
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.ops.moves import record_digest
from streamda.wire.messages import Refusal, unknown_stream


def export(call: Call) -> Result:
    from streamda.dann.export import to_arrays, to_onnx  # Importing ONNX would slow every start.

    predictor, source = call.stream.predictor, call.stream.source
    if call.request.format == "onnx":
        origin = {"extractor": source.model.extractor, "source": source.fingerprint}
        file = to_onnx(predictor, source.class_list.of_output, stream=call.stream.name, **origin)
    else:
        try:
            file = to_arrays(predictor, source.class_list.of_output)
        except ValueError as error:
            raise Refusal("not_possible", str(error)) from None
    fields = {"model": predictor.version, "kind": predictor.kind}
    return Result(fields, b"" if call.request.have == sha256(file).hexdigest() else file)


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
    return Result({"message": message}, saved=[stream], checkpoint=True)


def _forget(call: Call) -> Result:
    name, has_moved = call.names[0], call.request.have is not None
    if has_moved and call.request.have != record_digest(call.stream):
        problem = "the stream was given labels while it was copied, or a command"
        raise Refusal("busy", f"{problem}; move it again")
    if not call.fleet.forget(name, moved=has_moved):
        raise unknown_stream(name)
    if call.request.old_name or not has_moved:  # A stream that has only moved may come back.
        call.fleet.rollouts.pass_on_exception(name)
    logs.info("stream forgotten", stream=name)
    return Result({"message": "forgotten: its rows, labels, history and metrics are deleted"})
