"""Carries out a command, and answers it once what it changed is on disk."""

from collections.abc import Callable
from concurrent.futures import Future

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops import classes, control, labels, models, moves, reports
from streamda.daemon.learner.ops.call import Call, Result
from streamda.daemon.learner.parts import joined
from streamda.daemon.link import Answer, Command
from streamda.wire.messages import Refusal, as_refusal, ok

# To add an op, list a function of its name here, and give it a line in `wire/ops.py`.
HANDLERS: dict[str, Callable[[Call], Result]] = {
    handler.__name__: handler
    for handlers in (
        (reports.status, reports.history, reports.report, models.export, control.control),
        (labels.refs, labels.review, labels.audit, labels.label, labels.teach, labels.sync),
        (labels.labelled, labels.labels, labels.kept, labels.embed, moves.checkpoint, moves.adopt),
        (models.source, models.backbone, models.examples, models.rollout, classes.classes),
    )
    for handler in handlers
}


def carry_out(fleet: Fleet, command: Command) -> Future[Answer]:
    """Return the answer, which may have to wait for the disk. A fault costs only this command."""
    request, answer = command.request, Future[Answer]()
    try:
        whole = joined(command, fleet.unfinished)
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
            done = "labels" if request.op == "sync" else request.action or request.op
            words = f"the {done} took effect, but a restart would undo that: {problem}"
            return Answer(command.number, Refusal("not_saved", words), applied=True)
        return Answer(command.number, header, payload, applied=True)

    if writes:
        return fleet.saver.thread.submit(confirm)
    answer.set_result(confirm())
    return answer
