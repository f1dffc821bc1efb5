"""What the page asks, answered by the daemons.

A class travels as its JSON text, so that a browser rounds no integer and confuses no 1 with "1".
"""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
from flask import Blueprint, Response, abort, request

from streamda.client.client import Client
from streamda.client.reports import warnings, worst_first
from streamda.pictures.refs import PictureFolder
from streamda.wire.messages import Label

Json = dict[str, Any]

FLEET_FIELDS = ("health", "accuracy_low", "accuracy_high", "labels", "to_review")
CAMERA_FIELDS = (*FLEET_FIELDS, "serving", "version", "reason", "frozen", "observe_only", "error")


class Answers(msgspec.Struct):
    stream: str
    answers: dict[str, str | None]  # by ref or id; None withdraws


@dataclass(frozen=True)
class Fleet:
    client: Client
    pictures: PictureFolder | None
    sheet_size: int = 20

    def routes(self) -> Blueprint:
        routes = Blueprint("fleet", __name__)
        for view in (self.settings, self.fleet, self.camera, self.review, self.picture):
            routes.get(f"/{view.__name__}")(view)
        routes.post("/label")(self.label)
        return routes

    def settings(self) -> Json:
        return {
            "daemons": sorted(self.client.endpoints),
            "pictures": self.pictures is not None,
            "sheet_size": self.sheet_size,
        }

    def fleet(self) -> Json:
        report = self.client.status()
        cameras = [_summary(*each, FLEET_FIELDS) for each in worst_first(report).items()]
        return {"cameras": cameras, "warnings": list(warnings(report))}

    def camera(self) -> Json:
        report = self.client.status(request.args["stream"])
        ((name, record),) = worst_first(report).items()
        classes = report["daemons"][record["endpoint"]]["outputs"]
        return _summary(name, record, CAMERA_FIELDS) | {
            "classes": list(map(json.dumps, classes)),
            "warnings": list(warnings(report)),
        }

    def review(self) -> list[Json]:
        items = self.client.review(request.args["stream"], int(request.args["n"]))
        return [
            {"ref": x.ref, "id": x.id, "predicted": json.dumps(x.label), "confidence": x.confidence}
            for x in items
        ]

    def label(self) -> Json:
        given = msgspec.json.decode(request.get_data(), type=Answers)
        answers = {ref: _class(text) for ref, text in given.answers.items()}
        result = self.client.label(given.stream, answers)
        misnamed = [ref for ref, label in answers.items() if str(label) in result.unknown_classes]
        rejected = sorted({*result.unknown_refs, *misnamed})
        return {"accepted": result.accepted, "changed": result.changed, "rejected": rejected}

    def picture(self) -> Response:
        stream, ref, large = request.args["stream"], request.args["ref"], "large" in request.args
        content = self.pictures and self.pictures.jpeg(stream, ref, large=large)
        if not content:
            abort(404, "This ref names no picture under --pictures.")
        return Response(content, mimetype="image/jpeg")


def _summary(name: str, record: Json, fields: tuple[str, ...]) -> Json:
    figures = {field: record[field] for field in fields}
    return {"name": name, "state": record["condition"].name, **figures}


def _class(text: str | None) -> Label | None:
    label: Label | None = msgspec.json.decode(text or "null", type=str | int | bool | None)
    return label
