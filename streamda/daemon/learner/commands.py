"""Carries out a command, and answers it once what it changed is on disk."""

from collections.abc import Callable

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.ops import labels, moves, refit, rollout, streams
from streamda.daemon.learner.ops.result import Result
from streamda.daemon.link import Answer, Command
from streamda.wire.messages import Refusal, ok

# To add an op, name it here and in `wire/ops.py`.
HANDLERS: dict[str, Callable[[Fleet, Command], Result]] = {
    "status": streams.status,
    "export": streams.export,
    "control": streams.control,
    "refs": labels.refs,
    "review": labels.review,
    "label": labels.label,
    "teach": labels.teach,
    "labelled": labels.labelled,
    "labels": labels.labels,
    "kept": labels.kept,
    "embed": labels.embed,
    "sync": labels.sync,
    "history": streams.history,
    "examples": refit.examples,
    "source": refit.source,
    "backbone": refit.backbone,
    "rollout": rollout.rollout,
    "checkpoint": moves.checkpoint,
    "adopt": moves.adopt,
}


def carry_out(fleet: Fleet, command: Command, send: Callable[[Answer], None]) -> None:
    """A fault anywhere on the way to the answer costs only this command."""
    request = command.request
    try:
        _answer(fleet, command, send)
    except Refusal as refusal:
        send(Answer(command.number, refusal))
    except Exception as error:
        logs.error("request failed", error, op=request.op, stream=request.stream)
        fault = Refusal("internal", f"the daemon failed on this request: {error!r}")
        send(Answer(command.number, fault))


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
