"""The page's requests about models: it trains the next one, rolls it out, and goes back."""

import atexit
import json
from functools import lru_cache, partial
from pathlib import Path

from flask import Blueprint
from platformdirs import user_state_path

from streamda.client.client import Client
from streamda.daemon.storage.files import stem_of
from streamda.extras import PICTURES, install_command, torch_installed
from streamda.fleet.rollout import Rollout
from streamda.fleet.sources import chosen_source, plans_of, source_choices, streams_of
from streamda.jobs import Job, JobState, Progress
from streamda.model.source import SourceModel
from streamda.web.server import Json, part


class Models:
    """Runs trainings and rollouts as jobs. `crops` is the folder of the cameras' pictures.

    `folder` keeps the next models and the job's state. By default it is in the user's state folder.
    """

    def __init__(self, client: Client, folder: Path | None, crops: Path | None) -> None:
        folder = folder or user_state_path("streamda-page") / stem_of(str(sorted(client.endpoints)))
        self._client, self._folder, self._crops = client, folder, crops
        self._job = Job(folder / "job.json")
        atexit.register(self._job.stop)

    def routes(self) -> Blueprint:
        changes = self.train, self.check, self.rollout, self._job.stop
        return part("models", reads=[self.state, self.progress], changes=changes)

    def state(self, source: str | None = None) -> Json:
        report = self._client.status()
        source = chosen_source(report, source)
        plans, streams = plans_of(report, source).values(), streams_of(report, source).values()
        classes, file = self._client.classes(source), self._file(source)
        return {
            "sources": source_choices(report),
            "source": source,
            "role": report["daemon"]["role"],
            "served": sorted({each["fingerprint"] for each in (*plans, *streams)}),
            "cameras": len(streams),
            "labels": sum(each.labels for each in classes),
            "classes": sum(each.in_model for each in classes),
            "added": [(json.dumps(x.name), x.labels) for x in classes if not x.in_model],
            "can_go_back": any(plan["previous"] or plan["exceptions"] for plan in plans),
            "backbone_needs": self._backbone_needs(),
            "next": _summary(file, file.stat().st_mtime) if file.exists() else None,
        }

    def progress(self) -> JobState:
        return self._job.state()

    def train(self, source: str | None, backbone: bool) -> None:
        if backbone and (needs := self._backbone_needs()):
            raise ValueError(needs)
        crops = self._crops if backbone else None
        self._job.start("train", partial(_train, self._client, source, self._file(source), crops))

    def check(self, source: str | None, back: bool) -> Json:
        """Return what a rollout would change, and the reasons against it."""
        checked = Rollout(self._client, None if back else self._file(source), source)
        return {"changes": list(checked.changes()), "doubts": list(checked.doubts())}

    def rollout(self, source: str | None, back: bool, doubts: list[str]) -> None:
        """Start a rollout, unless there is a doubt besides the `doubts` that the user overruled."""
        checked = Rollout(self._client, None if back else self._file(source), source)
        if unread := [doubt for doubt in checked.doubts() if doubt not in doubts]:
            raise ValueError(f"nothing was rolled out. {unread[0]}")
        self._job.start("go_back" if back else "roll_out", checked.carry_out)

    def _backbone_needs(self) -> str | None:
        if not self._crops:
            return "This needs the cameras' crops: start the page with `--pictures DIR`."
        return None if torch_installed() else f"This needs torch: `{install_command(*PICTURES)}`"

    def _file(self, source: str | None) -> Path:
        return self._folder / (f"next-{stem_of(source)}.sda" if source else "next.sda")


@lru_cache(4)  # The page asks every few seconds, and a model may hold a large backbone.
def _summary(file: Path, time: float) -> Json | None:
    try:
        model = SourceModel.load(file)
    except ValueError:  # The view must still open, so that a new training can replace the file.
        return None
    return {"fingerprint": model.fingerprint, "time": time, "judgement": model.refit_verdict}


def _train(
    client: Client, source: str | None, file: Path, crops: Path | None, progress: Progress
) -> None:
    from streamda.fleet.refit import FleetSample  # which takes a second to import

    fleet = FleetSample(client, source, progress)
    if crops:
        from streamda.fleet.backbone import refit_backbone  # which needs the `watch` extra

    fleet.save(refit_backbone(fleet, crops) if crops else fleet.refit(), file)
