"""The op `control`, which carries out an operator's commands."""

from streamda.adaptation.adapter import Adapter
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.ops.moves import forget
from streamda.wire.messages import Refusal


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
        return forget(call)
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
