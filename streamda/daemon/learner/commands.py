"""The learner's answers to status, export and control."""

from hashlib import sha256
from importlib.metadata import version

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Answer, Command
from streamda.daemon.settings import Settings
from streamda.tuning.export import to_arrays, to_onnx
from streamda.wire.messages import Refusal, Request, ok

_DONE = {
    "freeze": "frozen: model {version} goes on answering, and nothing is learned",
    "resume": "learning again",
    "reset": "reset: the source model answers, and learning starts afresh",
    "rollback": "rolled back to model {version}, and frozen until it is resumed",
}


class Commands:
    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self._fleet, self._settings, self._version = fleet, settings, version("streamda")

    def answer(self, command: Command) -> Answer:
        request = command.request
        try:
            if request.op == "status":
                return self._status(request, command.names)
            if request.op == "export":
                return self._export(request, self._stream(request.stream))
            if request.action == "forget":
                return self._forget(request, command.names[0])
            return self._control(request, self._stream(request.stream))
        except Refusal as refusal:
            return Answer(refusal)
        except Exception as error:
            logs.error("request failed", error, op=request.op, stream=request.stream)
            return Answer(Refusal("internal", f"the daemon failed on this request: {error!r}"))

    def _stream(self, name: str | None) -> Stream:
        if name is None or name not in self._fleet.streams:
            raise _unknown(name)
        return self._fleet.streams[name]

    def _status(self, request: Request, names: list[str]) -> Answer:
        fleet, one = self._fleet, request.stream is not None
        streams = [self._stream(name) for name in names if one or name in fleet.streams]
        reports = {
            stream.name: stream.report(fleet.tunings.describe(stream), decisions=one)
            for stream in streams
        }
        model = fleet.registry.default.model
        daemon = {
            "version": self._version,
            "width": model.width,
            "classes": model.classes.tolist(),
            "columns": model.columns,
            "extractor": model.extractor,
            "fingerprint": fleet.registry.default.fingerprint,
            "tuning": fleet.tunings.words,
            "stale_after": self._settings.stale_after,
            "checkpoint_error": fleet.checkpoints.error,
        }
        return Answer(ok(request.id, streams=reports, daemon=daemon))

    def _export(self, request: Request, stream: Stream) -> Answer:
        predictor, source = stream.predictor, stream.source
        if request.format == "onnx":
            origin = {"extractor": source.model.extractor, "source": source.fingerprint}
            file = to_onnx(predictor, source.classes, stream=stream.name, **origin)
        else:
            try:
                file = to_arrays(predictor, source.classes)
            except ValueError as error:
                raise Refusal("not_possible", str(error)) from None
        header = ok(request.id, model=predictor.version, kind=predictor.kind)
        return Answer(header, b"" if request.have == sha256(file).hexdigest() else file)

    def _forget(self, request: Request, name: str) -> Answer:
        try:
            if not self._fleet.forget(name):
                raise _unknown(name)
        except OSError as error:
            raise Refusal("not_possible", f"its checkpoints cannot be deleted: {error}") from None
        logs.info("stream forgotten", stream=name)
        message = "forgotten: its rows, checkpoints and metrics are deleted"
        return Answer(ok(request.id, message=message), applied=True)

    def _control(self, request: Request, stream: Stream) -> Answer:
        action = str(request.action)
        if action == "reset":
            self._fleet.tunings.abandon(stream)
        elif stream.error is not None:
            raise Refusal("not_possible", stream.error)
        if action == "tune":
            self._fleet.tunings.request(stream)
            return Answer(ok(request.id, message="queued for tuning"))
        stream.control(action)
        if stream.error is not None:
            raise Refusal("internal", stream.error)
        message = _DONE[action].format(version=stream.status.version)
        if problem := self._fleet.checkpoints.save(stream):
            warning = f"the stream is {message}, but a restart would undo that: {problem}"
            return Answer(Refusal("not_saved", warning), applied=True)
        return Answer(ok(request.id, message=message), applied=True)


def _unknown(name: str | None) -> Refusal:
    return Refusal(
        "unknown_stream", f"there is no stream called {name!r}; `streamda status` lists them"
    )
