"""The page's requests about models: it trains the next one, rolls it out, and goes back.

Training and rollouts run as jobs. The next model and its verdict wait in a folder, so a reload of
the page or a restart of its server loses neither.
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import msgspec
from flask import Blueprint, request
from platformdirs import user_state_path

from streamda.client.client import Client
from streamda.daemon.storage.files import stem_of, write_whole
from streamda.dann.training import torch_installed
from streamda.extras import PICTURES, install_command
from streamda.fleet.rollout import Rollout
from streamda.fleet.sources import plans_of, source_choices, streams_of
from streamda.jobs import Job, Progress
from streamda.web.classes import chosen_source
from streamda.web.server import body

Json = dict[str, Any]


class Order(msgspec.Struct):
    source: str | None
    backbone: bool = False  # whether a training includes it
    back: bool = False  # whether a rollout goes back
    doubts: list[str] = []  # of a rollout, which the user has read and overruled


class Models:
    """`folder` takes the next models and the job's state, and refs lead to pictures in `crops`.

    Without a folder, each set of daemons has one in the user's state folder.
    """

    def __init__(self, client: Client, folder: Path | None, crops: Path | None) -> None:
        folder = folder or user_state_path("streamda-page") / stem_of(str(sorted(client.endpoints)))
        self._client, self._folder = client, folder.absolute()
        self._crops, self.job = crops.absolute() if crops else None, Job(folder / "job.json")

    def routes(self) -> Blueprint:
        routes = Blueprint("models", __name__)
        for view in (self.state, self.progress):
            routes.get(f"/{view.__name__}")(view)
        for action in (self.train, self.check, self.rollout, self.stop):
            routes.post(f"/{action.__name__}")(action)
        return routes

    def state(self) -> Json:
        report = self._client.status()
        source = chosen_source(report, request.args.get("source"))
        plans, streams = (
            list(plans_of(report, source).values()),
            streams_of(report, source).values(),
        )
        classes, verdict = self._client.classes(source), self._file(source).with_suffix(".json")
        served = {each["fingerprint"] for each in (*plans, *streams)}
        return {
            "sources": source_choices(report),
            "source": source,
            "served": sorted(served),
            "cameras": len(streams),
            "labels": sum(each.labels for each in classes),
            "classes": sum(each.in_model for each in classes),
            "added": [(json.dumps(x.name), x.labels) for x in classes if not x.in_model],
            "can_go_back": any(plan["previous"] or plan["exceptions"] for plan in plans),
            "obstacle": _obstacle(report),
            "backbone_obstacle": self._backbone_obstacle(plans[0]),
            "next": json.loads(verdict.read_bytes()) if verdict.exists() else None,
        }

    def progress(self) -> Json:
        return msgspec.structs.asdict(self.job.state())

    def train(self) -> Json:
        order = body(Order)
        crops = self._crops if order.backbone else None
        self.job.start(train, self._client, order.source, self._file(order.source), crops)
        return {}

    def check(self) -> Json:
        """What a rollout would change, and the reasons against it."""
        order = body(Order)
        file = None if order.back else self._file(order.source)
        checked = Rollout(self._client, file, order.source)
        return {"changes": list(checked.changes()), "doubts": list(checked.doubts())}

    def rollout(self) -> Json:
        order = body(Order)
        if order.back:
            self.job.start(go_back, self._client, order, self._crops)
        else:
            self.job.start(roll_out, self._client, order, self._file(order.source), self._crops)
        return {}

    def stop(self) -> Json:
        self.job.stop()
        return {}

    def _file(self, source: str | None) -> Path:
        return self._folder / (f"next-{stem_of(source)}.sda" if source else "next.sda")

    def _backbone_obstacle(self, plan: Json) -> str | None:
        if not plan.get("trainable"):
            return "This needs a model that was fitted on pictures."
        if not self._crops:
            return "This needs the cameras' crops: start the page with --pictures DIR."
        if not torch_installed():
            return f"This needs torch: {install_command(*PICTURES)}"
        return None


def _obstacle(report: Json) -> str | None:
    if os.name != "posix":
        return "On Windows, use the commands refit and rollout."
    if report["daemon"].get("role") != "operator":
        return "Training and rollouts need an operator's key: start the page with --key."
    if absent := ", ".join(report["unreachable"]):
        return f"Training and rollouts need every daemon, and {absent} does not answer."
    return None


def train(
    client: Client, source: str | None, file: Path, crops: Path | None, progress: Progress
) -> None:
    """Write the next model, and beside it the verdict that the page shows."""
    from streamda.fleet.refit import BackboneTraining, FleetRefit

    refit = FleetRefit(client, source).run(progress, BackboneTraining(crops) if crops else None)
    model, judgement = refit.model, refit.judgement
    verdict = {
        "fingerprint": model.fingerprint,
        "time": time.time(),
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "scores": [{"on": on, **each._asdict()} for on, each in judgement.comparisons.items()],
        "notes": refit.notes,
    }
    file.with_suffix(".json").unlink(missing_ok=True)  # so that it never describes another model
    model.save(file)
    write_whole(file.with_suffix(".json"), [json.dumps(verdict).encode()])


def roll_out(
    client: Client, order: Order, file: Path, crops: Path | None, progress: Progress
) -> None:
    checked = Rollout(client, file, order.source)
    if doubts := [doubt for doubt in checked.doubts() if doubt not in order.doubts]:
        raise ValueError(f"nothing was rolled out. {doubts[0]}")
    checked.carry_out(progress, crops)


def go_back(client: Client, order: Order, crops: Path | None, progress: Progress) -> None:
    Rollout(client, None, order.source).carry_out(progress, crops)
