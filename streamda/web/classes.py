"""The page's requests about classes: it lists, adds, renames and merges them."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
from flask import Blueprint, request

from streamda.client.client import Client
from streamda.client.reports import Record
from streamda.fleet.sources import source_choices
from streamda.web.server import body


class Change(msgspec.Struct):
    """A change to the classes of a source, which a camera's name may stand for."""

    action: str
    names: list[str]
    source: str | None = None
    camera: str | None = None


@dataclass(frozen=True)
class Classes:
    client: Client

    def routes(self) -> Blueprint:
        routes = Blueprint("classes", __name__)
        routes.get("/list")(self.listing)
        routes.post("/change")(self.change)
        return routes

    def listing(self) -> dict[str, Any]:
        report = self.client.status(request.args.get("camera"))
        source = chosen_source(report, request.args.get("source"), request.args.get("camera"))
        classes = [
            x._asdict()
            | {"name": json.dumps(x.name), "earlier_names": [*map(str, x.earlier_names)]}
            for x in self.client.classes(source)
        ]
        return {
            "sources": source_choices(report),
            "source": source,
            "classes": classes,
            "is_operator": report["daemon"].get("role") == "operator",
        }

    def change(self) -> dict[str, Any]:
        given = body(Change)
        source = chosen_source(self.client.status(given.camera), given.source, given.camera)
        self.client.change_classes(given.action, given.names, source)
        return {}


def chosen_source(report: Record, named: str | None, camera: str | None = None) -> str | None:
    """The source of this camera, or the one that is named, or else the first of several."""
    named, choices = (
        report["streams"][camera]["source"] if camera else named,
        source_choices(report),
    )
    return named if named in choices else min(choices, default=None)
