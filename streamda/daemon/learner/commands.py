"""Carries out a command, and answers it once what it changed is on disk."""

from collections.abc import Callable
from concurrent.futures import Future

from msgspec.structs import replace

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops import classes, labels, models, reports, streams
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.link import Answer, Command
from streamda.wire.messages import MAX_HEADER_BYTES, Refusal, as_refusal, ok

MOST_BYTES = 256 << 20  # This limits all unfinished calls. A header counts as 1 MiB.
IN_PARTS = ("label", "teach", "rollout")  # A call of these ops may take several messages.

# To add an op, list a function of its name here, and give it a line in `wire/ops.py`.
HANDLERS: dict[str, Callable[[Call], Result]] = {
    handler.__name__: handler
    for handlers in (
        (reports.status, reports.history, reports.report, classes.classes),
        (labels.refs, labels.review, labels.audit, labels.label, labels.teach, labels.sync),
        (labels.labelled, labels.labels, labels.kept, labels.embed),
        (models.source, models.backbone, models.examples, models.rollout, models.export),
        (streams.control, streams.checkpoint, streams.adopt),
    )
    for handler in handlers
}


def carry_out(fleet: Fleet, command: Command) -> Future[Answer]:
    """Return the answer, which may have to wait for the disk. A fault costs only this command."""
    request, answer = command.request, Future[Answer]()
    try:
        whole = _joined(command, fleet.unfinished)
        result = HANDLERS[request.op](Call(fleet, whole)) if whole else Result({})
        header, payload = ok(request.id, **result.fields), bytes(result.payload)
        writes = [
            fleet.saver.save(stream, result.checkpoint)
            for stream in result.saved
            if result.checkpoint or stream.has_unsaved_record
        ]
    except Exception as error:
        if isinstance(error, OSError):
            error = Refusal("not_possible", f"the state folder cannot be changed: {error}")
        elif not isinstance(error, Refusal):
            logs.error("request failed", error, op=request.op, stream=request.stream)
        answer.set_result(Answer(command.number, as_refusal(error)))
        return answer

    def confirm() -> Answer:
        if problem := next(filter(None, map(Future.result, writes)), None):
            words = f"the request took effect, but a restart would undo that: {problem}"
            return Answer(command.number, Refusal("not_saved", words), applied=True)
        return Answer(command.number, header, payload, applied=True)

    if writes:
        return fleet.saver.afterwards(confirm)
    answer.set_result(confirm())
    return answer


def _joined(command: Command, unfinished: dict[object, list[Command]]) -> Command | None:
    """Return a call of many messages as one command, so that it is taken or refused whole.

    While more messages are to come, this one is kept in `unfinished` and None is returned.
    """
    last = command.request
    if last.op not in IN_PARTS or not (last.part or last.more):
        return command
    call = last.op, last.stream, last.client, command.key
    parts = [*unfinished.pop(call, [])[: last.part], command]
    if len(parts) <= last.part:
        raise Refusal("busy", "the first messages of this call are not here; call again")
    if _size(parts) > MOST_BYTES:
        raise Refusal("too_large", f"a call may carry {MOST_BYTES >> 20} MiB, so none was taken")
    if last.more:
        unfinished[call] = parts
        while sum(map(_size, unfinished.values())) > MOST_BYTES:
            del unfinished[next(iter(unfinished))]
        return None
    requests = [part.request for part in parts]
    whole = replace(
        last,
        fingerprint=requests[0].fingerprint,
        labels=[label for each in requests for label in each.labels or ()],
        refs=[ref for each in requests for ref in each.refs or [None] * len(each.labels or ())],
        answers={ref: x for each in requests for ref, x in (each.answers or {}).items()},
        seen={ref: x for each in requests for ref, x in (each.seen or {}).items()},
    )
    return replace(command, request=whole, payload=b"".join(part.payload for part in parts))


def _size(parts: list[Command]) -> int:
    return sum(MAX_HEADER_BYTES + len(each.payload) for each in parts)
