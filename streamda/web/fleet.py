"""The page's requests about a fleet and its cameras, which the daemons answer.

A class travels as its JSON text, so that a browser rounds no integer and confuses no 1 with "1".
"""

import json
import time
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from flask import Blueprint, abort

from streamda.client.client import Client
from streamda.client.reports import of_camera, warnings, worst_first
from streamda.pictures.names import slug
from streamda.pictures.refs import PictureFolder
from streamda.web.server import Json, part

FIGURES = ("advice", "since", "endpoint", "health", "accuracy_low", "accuracy_high", "labels")
DETAILS = (
    *("serving", "version", "reason", "frozen", "observe_only", "feed", "source"),
    *("gain", "gain_low", "gain_high", "audit_labels", "audit_loss"),
)
TONES = {"red": "bad", "bold red": "bad", "yellow": "poor", "cyan": "paused", "green": "good"}
EFFECTS_SHOWN = 3

_class = msgspec.json.Decoder(str | int | None).decode


class Answer(msgspec.Struct):
    answer: str | None  # None withdraws a label, or skips a row that has none
    seen: list[str | None]  # the labels that the user knows it to replace


@dataclass
class Fleet:
    """Answers the page's requests about cameras and their labels.

    A browser stores its unsent labels under `name`, which by default lists the endpoints.
    """

    client: Client
    pictures: PictureFolder | None
    sheet_size: int = 20
    name: str | None = None
    _rows: dict[str, Json] = field(default_factory=dict)  # of the last list of cameras

    def routes(self) -> Blueprint:
        states = self.settings, self.cameras, self.camera, self.client.history, self.effects
        frames = self.review, self.audit, self.labels, self.picture
        return part("fleet", reads=[*states, *frames], changes=[self.label, self.control])

    def settings(self) -> Json:
        name = self.name or msgspec.json.encode(sorted(self.client.endpoints)).decode()
        return {"name": name, "pictures": self.pictures is not None, "sheet_size": self.sheet_size}

    def cameras(self) -> Json:
        """List every camera, worst first. Those of a daemon that has gone down come on top."""
        try:
            report = self.client.status()
        except TimeoutError as error:
            if not self._rows:
                raise
            away = dict.fromkeys(self.client.endpoints, str(error))
            report = {"streams": {}, "daemons": {}, "unreachable": away, "gain": None}
        rows = {name: _row(name, record) for name, record in worst_first(report).items()}
        lost = {
            name: row if row["state"] == "unreachable" else _unreachable(row)
            for name, row in self._rows.items()
            if name not in rows and row["endpoint"] in report["unreachable"]
        }
        self._rows = lost | rows
        cameras = list(self._rows.values())
        return {"cameras": cameras, "gain": report["gain"], "warnings": list(warnings(report))}

    def camera(self, stream: str) -> Json:
        report = self.client.status(stream)
        record = worst_first(report)[stream]
        daemon = report["daemons"][record["endpoint"]]
        moved = ("before", "after") if of_camera(record, "moved") else ()
        return {
            **_row(stream, record),
            **{detail: record[detail] for detail in DETAILS},
            "role": daemon["role"],
            "moved": [f"{slug(stream)}/moved-{when}.jpg" for when in moved],
            "classes": list(map(json.dumps, daemon["label_classes"])),
            "renamed": {json.dumps(x): json.dumps(y) for x, y in daemon["renamed_classes"]},
            "warnings": list(warnings(report)),
        }

    def effects(self, stream: str) -> list[Json]:
        """Return the latest events about labels and commands, newest first."""
        events = self.client.history(stream)["events"]
        events = [event for event in events if event["kind"] in ("labels", "control")]
        return events[::-1][:EFFECTS_SHOWN] if any(x["kind"] == "labels" for x in events) else []

    def control(self, stream: str, action: Literal["freeze", "resume", "reset", "rollback"]) -> str:
        return self.client.control(stream, action)

    def review(self, stream: str, n: int) -> list[Json]:
        items = self.client.review(stream, n)
        return [_frame(x, predicted=json.dumps(x.label), confidence=x.confidence) for x in items]

    def audit(self, n: int, stream: str | None = None) -> list[Json]:
        items = self.client.audit(stream, n)
        return [_frame(item, choices=list(map(json.dumps, item.choices))) for item in items]

    def labels(self, stream: str) -> list[Json]:
        return [x._asdict() | {"label": json.dumps(x.label)} for x in self.client.labels(stream)]

    def label(self, stream: str, answers: dict[str, Answer]) -> Json:
        """Pass answers on, except those that would replace a label that the user has not seen."""
        labels = {id: _class(each.answer or "null") for id, each in answers.items()}
        seen = {id: [_class(x or "null") for x in each.seen] for id, each in answers.items()}
        reply = self.client.ask_holder("label", stream, answers=labels, seen=seen).header
        misnamed = [id for id, label in labels.items() if str(label) in reply["unknown_classes"]]
        return {
            "rejected": reply["unknown_refs"] + misnamed,
            "agreed": reply.get("agreed", []),
            "clashes": [x | {"label": json.dumps(x["label"])} for x in reply.get("clashes", [])],
        }

    def picture(self, stream: str, ref: str, large: bool = False) -> bytes:
        def extractor() -> Any:
            report = self.client.status(stream)
            return report["daemons"][report["streams"][stream]["endpoint"]]["extractor"]

        if self.pictures is None:
            abort(404, "streamda was started without --pictures.")
        content = self.pictures.jpeg(stream, ref, large=large, extractor=extractor)
        return content or abort(404, self.pictures.why_missing(stream, ref))


def _row(name: str, record: Json) -> Json:
    condition = record["condition"]
    row = {"name": name, "state": condition.name, "tone": TONES[condition.style]}
    return row | {figure: record[figure] for figure in FIGURES}


def _unreachable(row: Json) -> Json:
    advice = f"Its daemon, {row['endpoint']}, does not answer. Start it, or check the network."
    return row | {"state": "unreachable", "tone": "bad", "since": time.time(), "advice": advice}


def _frame(item: Any, **more: Any) -> Json:
    return {"stream": item.stream, "id": item.id, "ref": item.ref} | more
