"""What the views of a fleet and of its cameras ask, answered by the daemons.

A class travels as its JSON text, so that a browser rounds no integer and confuses no 1 with "1".
"""

import json
import time
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from flask import Blueprint, Response, abort, jsonify, request

from streamda.client.client import Client
from streamda.client.reports import of_camera, warnings, worst_first
from streamda.pictures.names import slug
from streamda.pictures.refs import PictureFolder
from streamda.web.server import body
from streamda.wire.messages import Label

Json = dict[str, Any]

FIGURES = ("health", "accuracy_low", "accuracy_high", "labels")
DETAILS = (
    *("serving", "version", "reason", "frozen", "observe_only", "feed", "source", "endpoint"),
    *("gain", "gain_low", "gain_high", "audit_labels", "audit_loss"),
)
TONES = {"red": "bad", "bold red": "bad", "yellow": "poor", "cyan": "paused", "green": "good"}
UNREACHABLE = "Its daemon, {}, does not answer. Start it again, or check the network."
EFFECTS_SHOWN = 3


class Answer(msgspec.Struct):
    answer: str | None  # None withdraws a label, or skips a row that has none
    seen: list[str | None]  # the labels that the user knows it to replace


class Answers(msgspec.Struct):
    stream: str
    answers: dict[str, Answer]  # by id


class Control(msgspec.Struct):
    stream: str
    action: Literal["freeze", "resume", "reset", "rollback"]


@dataclass
class Fleet:
    """A browser files its unsent answers under `name`, which by default lists the endpoints."""

    client: Client
    pictures: PictureFolder | None
    sheet_size: int = 20
    name: str | None = None
    _known: dict[str, Json] = field(default_factory=dict)  # each camera's last record
    _away: dict[str, float] = field(default_factory=dict)  # since when, by endpoint

    def routes(self) -> Blueprint:
        routes = Blueprint("fleet", __name__)
        of_cameras = self.settings, self.cameras, self.camera, self.history, self.effects
        for view in (*of_cameras, self.review, self.audit, self.labels, self.picture):
            routes.get(f"/{view.__name__}")(view)
        for change in (self.label, self.control):
            routes.post(f"/{change.__name__}")(change)
        return routes

    def settings(self) -> Json:
        name = self.name or msgspec.json.encode(sorted(self.client.endpoints)).decode()
        return {"name": name, "pictures": self.pictures is not None, "sheet_size": self.sheet_size}

    def cameras(self) -> Json:
        """Every camera, worst first. Those that were seen on an absent daemon stay, at the top."""
        try:
            report = self.client.status()
        except TimeoutError as error:
            if not self._known:
                raise
            away = dict.fromkeys(self.client.endpoints, str(error))
            report = {"streams": {}, "daemons": {}, "unreachable": away}
        self._away = {name: self._away.get(name, time.time()) for name in report["unreachable"]}
        records = worst_first(report)
        lost = {
            name: record
            for name, record in self._known.items()
            if name not in records and record["endpoint"] in report["unreachable"]
        }
        self._known = lost | records
        cameras = [self._row(name, record) for name, record in (lost | records).items()]
        return {"cameras": cameras, "gain": report.get("gain"), "warnings": list(warnings(report))}

    def _row(self, name: str, record: Json) -> Json:
        condition = record["condition"]
        state, tone, advice = condition.name, TONES[condition.style], record["advice"]
        since = record["since"]
        if gone := self._away.get(record["endpoint"]):
            state, tone, since = "unreachable", "bad", gone
            advice = UNREACHABLE.format(record["endpoint"])
        row = {"name": name, "state": state, "tone": tone, "advice": advice, "since": since}
        return row | {figure: record[figure] for figure in FIGURES}

    def camera(self) -> Json:
        report = self.client.status(request.args["stream"])
        ((name, record),) = worst_first(report).items()
        self._away.pop(record["endpoint"], None)
        if "renamed_classes" not in (daemon := report["daemons"][record["endpoint"]]):
            raise ValueError(f"{record['endpoint']} runs an earlier streamda: upgrade it first")
        moved = ("before", "after") if of_camera(record, "moved") else ()
        return {
            **self._row(name, record),
            **{detail: record[detail] for detail in DETAILS},
            "moved": [f"{slug(name)}/moved-{when}.jpg" for when in moved],
            "classes": list(map(json.dumps, daemon["label_classes"])),
            "renamed": {json.dumps(x): json.dumps(y) for x, y in daemon["renamed_classes"]},
            "warnings": list(warnings(report)),
        }

    def history(self) -> Json:
        return self.client.history(request.args["stream"])

    def effects(self) -> list[Json]:
        """What the latest labels changed, newest first, and what has been done to them since."""
        events = [x for x in self.history()["events"] if x["kind"] in ("labels", "control")]
        return events[::-1][:EFFECTS_SHOWN] if any(x["kind"] == "labels" for x in events) else []

    def control(self) -> Response:
        asked = body(Control)
        return jsonify(self.client.control(asked.stream, asked.action))

    def review(self) -> list[Json]:
        items = self.client.review(request.args["stream"], int(request.args["n"]))
        return [
            _frame(x) | {"predicted": json.dumps(x.label), "confidence": x.confidence}
            for x in items
        ]

    def audit(self) -> list[Json]:
        items = self.client.audit(request.args.get("stream"), int(request.args["n"]))
        return [_frame(x) | {"choices": list(map(json.dumps, x.choices))} for x in items]

    def labels(self) -> list[Json]:
        return [_given(each._asdict()) for each in self.client.labels(request.args["stream"])]

    def label(self) -> Json:
        """Pass answers on, except those that would replace a label that the user has not seen."""
        sent = body(Answers)
        answers = {id: _class(each.answer) for id, each in sent.answers.items()}
        seen = {id: list(map(_class, each.seen)) for id, each in sent.answers.items()}
        reply = self.client.ask_holder("label", sent.stream, answers=answers, seen=seen).header
        misnamed = [id for id, label in answers.items() if str(label) in reply["unknown_classes"]]
        return {
            "rejected": reply["unknown_refs"] + misnamed,
            "agreed": reply.get("agreed", []),
            "clashes": list(map(_given, reply.get("clashes", []))),
        }

    def picture(self) -> Response:
        if self.pictures is None:
            abort(404, "streamda was started without --pictures.")
        stream, ref, large = request.args["stream"], request.args["ref"], "large" in request.args

        def extractor() -> Any:
            report = self.client.status(stream)
            return report["daemons"][report["streams"][stream]["endpoint"]]["extractor"]

        if not (content := self.pictures.jpeg(stream, ref, large=large, extractor=extractor)):
            abort(404, self.pictures.why_missing(stream, ref))
        return Response(content, mimetype="image/jpeg")


def _frame(item: Any) -> Json:
    return {"stream": item.stream, "id": item.id, "ref": item.ref}


def _given(given: Json) -> Json:
    return given | {"label": json.dumps(given["label"])}


def _class(text: str | None) -> Label | None:
    label: Label | None = msgspec.json.decode(text or "null", type=str | int | None)
    return label
