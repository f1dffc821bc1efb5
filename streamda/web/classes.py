"""The page's requests about classes: it lists, adds, renames and merges them."""

import json
from dataclasses import dataclass

from flask import Blueprint

from streamda.client.client import Client
from streamda.fleet.sources import chosen_source, source_choices
from streamda.web.server import Json, part


@dataclass(frozen=True)
class Classes:
    """Lists and changes the classes of a source model, which is named itself or by a camera."""

    client: Client

    def routes(self) -> Blueprint:
        return part("classes", reads=[self.listing], changes=[self.change])

    def listing(self, source: str | None = None, camera: str | None = None) -> Json:
        report = self.client.status(camera)
        source = chosen_source(report, source, camera)
        classes = [x._asdict() | {"name": json.dumps(x.name)} for x in self.client.classes(source)]
        sources, role = source_choices(report), report["daemon"]["role"]
        return {"sources": sources, "source": source, "role": role, "classes": classes}

    def change(
        self, action: str, names: list[str], source: str | None = None, camera: str | None = None
    ) -> None:
        source = chosen_source(self.client.status(camera), source, camera)
        self.client.change_classes(action, names, source)
