"""The learner's answers to status, export and control."""

from hashlib import sha256
from importlib.metadata import version
from typing import Any

from streamda.daemon import logs
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.stream import Pupil
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Answer, Command, Update
from streamda.daemon.settings import Settings
from streamda.model.source import SourceModel
from streamda.tuning.export import to_arrays, to_onnx
from streamda.wire.messages import Refusal, Request, ok

_DONE = {
    "freeze": "frozen: model {version} goes on answering, and nothing is learned",
    "resume": "learning again",
    "reset": "reset: the source model answers, and learning starts afresh",
    "rollback": "rolled back to model {version}, and frozen until it is resumed",
}


class Commands:
    def __init__(
        self,
        model: SourceModel,
        settings: Settings,
        pupils: dict[str, Pupil],
        checkpoints: Checkpoints,
        tunings: Tunings,
    ) -> None:
        self._model, self._pupils = model, pupils
        self._checkpoints, self._tunings = checkpoints, tunings
        self._about: dict[str, Any] = {
            "version": version("streamda"),
            "width": model.width,
            "classes": model.classes.tolist(),
            "columns": model.columns,
            "extractor": model.extractor,
            "fingerprint": model.fingerprint,
            "tuning": tunings.words,
            "stale_after": settings.stale_after,
        }

    def answer(self, command: Command) -> Answer:
        request = command.request
        try:
            if request.op == "status":
                return self._status(request, command.names)
            if request.op == "export":
                return self._export(request, self._pupil(request.stream))
            if request.action == "forget":
                return self._forget(request, command.names[0])
            return self._control(request, self._pupil(request.stream))
        except Refusal as refusal:
            return Answer(refusal)
        except Exception as error:
            logs.error("request failed", error, op=request.op, stream=request.stream)
            return Answer(Refusal("internal", f"the daemon failed on this request: {error!r}"))

    def _pupil(self, name: str | None) -> Pupil:
        if name is None or name not in self._pupils:
            raise _unknown(name)
        return self._pupils[name]

    def _status(self, request: Request, names: list[str]) -> Answer:
        if request.stream is None:
            pupils = [self._pupils[name] for name in names if name in self._pupils]
        else:
            pupils = [self._pupil(request.stream)]
        streams = {
            pupil.name: pupil.report(decisions=request.stream is not None)
            | {"tuning": self._tunings.describe(pupil)}
            for pupil in pupils
        }
        daemon = self._about | {"checkpoint_error": self._checkpoints.error}
        return Answer(ok(request.id, streams=streams, daemon=daemon))

    def _export(self, request: Request, pupil: Pupil) -> Answer:
        predictor, classes = pupil.adapter.predictor, pupil.adapter.classes
        if request.format == "onnx":
            origin = {"extractor": self._model.extractor, "source": self._model.fingerprint}
            file = to_onnx(predictor, classes, stream=pupil.name, **origin)
        else:
            try:
                file = to_arrays(predictor, classes)
            except ValueError as error:
                raise Refusal("not_possible", str(error)) from None
        header = ok(request.id, model=predictor.version, kind=predictor.kind)
        return Answer(header, b"" if request.have == sha256(file).hexdigest() else file)

    def _forget(self, request: Request, name: str) -> Answer:
        pupil = self._pupils.get(name)
        try:
            had_files = self._checkpoints.forget(name, pupil)
        except OSError as error:
            raise Refusal("not_possible", f"its checkpoints cannot be deleted: {error}") from None
        if pupil is not None:
            self._tunings.abandon(self._pupils.pop(name))
        elif not had_files:
            raise _unknown(name)
        logs.info("stream forgotten", stream=name)
        message = "forgotten: its rows, checkpoints and metrics are deleted"
        return Answer(ok(request.id, message=message), update=Update(None, None))

    def _control(self, request: Request, pupil: Pupil) -> Answer:
        action = str(request.action)
        if pupil.error is not None and action != "reset":
            raise Refusal("not_possible", pupil.error)
        if action == "tune":
            self._tunings.request(pupil)
            return Answer(ok(request.id, message="queued for tuning"))
        try:
            getattr(pupil.adapter, action)()
        except ValueError as error:
            raise Refusal("not_possible", str(error)) from None
        if action == "reset":
            pupil.error = None
            self._tunings.abandon(pupil)
        pupil.take_note()
        message = _DONE[action].format(version=pupil.status.version)
        if problem := self._checkpoints.save(pupil) or pupil.error:
            warning = f"the stream is {message}, but a restart would undo that: {problem}"
            return Answer(Refusal("not_saved", warning), update=pupil.update())
        return Answer(ok(request.id, message=message), update=pupil.update())


def _unknown(name: str | None) -> Refusal:
    return Refusal(
        "unknown_stream", f"there is no stream called {name!r}; `streamda status` lists them"
    )
