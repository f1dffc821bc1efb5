"""Carries out a command, and answers it once what it changed is on disk."""

from collections.abc import Callable

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops import classes, labels, models, moves, streams
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Answer, Command
from streamda.wire.messages import Refusal, as_refusal, ok

# To add an op, list a function of its name here, and give it a line in `wire/ops.py`.
HANDLERS: dict[str, Callable[[Fleet, Command], Result]] = {
    handler.__name__: handler
    for handlers in (
        (streams.status, streams.history, streams.export, streams.control, streams.report),
        (labels.refs, labels.review, labels.audit, labels.label, labels.teach, labels.sync),
        (labels.labelled, labels.labels, labels.kept, labels.embed),
        (models.source, models.backbone, models.examples, models.rollout, classes.classes),
        (moves.checkpoint, moves.adopt),
    )
    for handler in handlers
}


def carry_out(fleet: Fleet, command: Command, send: Callable[[Answer], None]) -> None:
    """A fault anywhere on the way to the answer costs only this command."""
    request = command.request
    try:
        _answer(fleet, command, send)
    except Exception as error:
        if not isinstance(error, Refusal):
            logs.error("request failed", error, op=request.op, stream=request.stream)
        send(Answer(command.number, as_refusal(error)))


def _answer(fleet: Fleet, command: Command, send: Callable[[Answer], None]) -> None:
    request, number = command.request, command.number
    result = HANDLERS[request.op](fleet, command)
    header = ok(request.id, **result.fields)

    def saved(problem: str | None) -> None:
        reply: bytes | Refusal = header
        if problem:
            done = "labels" if request.op == "sync" else request.action or request.op
            reply = Refusal(
                "not_saved", f"the {done} took effect, but a restart would undo that: {problem}"
            )
        send(Answer(number, reply, result.payload, applied=True))

    def recorded(problem: str | None) -> None:
        if result.checkpoint is None or problem:
            saved(problem)
        else:
            fleet.checkpoints.save(result.checkpoint, saved)

    fleet.records.save(result.recorded, recorded)
