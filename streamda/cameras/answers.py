"""Gets each frame its answers and steady states, and runs the backbone only where it must."""

import time
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
from msgspec.structs import replace

from streamda.arrays import Matrix
from streamda.cameras.cameras import Shot
from streamda.cameras.changes import ChangeDetector
from streamda.cameras.feeds import Frame
from streamda.cameras.following import Follower, Served
from streamda.cameras.outputs import Result
from streamda.cameras.steady import SteadyState
from streamda.client.client import Client
from streamda.inputs import Label
from streamda.pictures.backbone.network import Backbone
from streamda.pictures.cameras_file import Camera
from streamda.pictures.regions import WHOLE_FRAME, in_shares

# Kept vectors go to the daemon again so often. That shows a new model, and a daemon that is away.
ASK_SECONDS = 0.5


class Tracker:
    """One camera's regions, each with its last vector, that vector's answer, and its state."""

    def __init__(self, camera: Camera) -> None:
        settings = {name: camera.state_of(name) for name in camera.regions or WHOLE_FRAME}
        self._max_ages = [each.max_age for each in settings.values()]
        self._states = {name: SteadyState(each) for name, each in settings.items()}
        self._since: dict[str, datetime] = {}
        self._layout: object = None  # for which the detector was made
        self._vectors: dict[str, Matrix] = {}
        self._refs: dict[str, str] = {}
        self._answers: dict[str, tuple[Label, float, int]] = {}
        self._asked_at = -np.inf
        self.served: Served | None = None

    def select(self, frame: Frame, served: Served | None = None) -> list[str]:
        """Return the regions that need a new vector. `served` is the model that will answer.

        A region whose state is in doubt needs one too, since noise may be all that changed.
        """
        layout = frame.size, frame.boxes, served and served.backbone
        if layout != self._layout:
            boxes = [in_shares(frame.boxes[name], frame.size) for name in self._states]
            self._layout, self._changes = layout, ChangeDetector(boxes, self._max_ages)
        self.served, doubts = served, [each.in_doubt for each in self._states.values()]
        due = self._changes.due(frame.planes, frame.arrived, doubts)
        return [name for name, is_due in zip(self._states, due, strict=True) if is_due]

    def start_over(self) -> None:
        """Select every region of the next frame, because this one got no answers."""
        self._layout = None

    def answer(
        self, shot: Shot, rows: Matrix, refs: list[str], client: Client, follower: Follower
    ) -> tuple[list[Result], list[Result]]:
        """Return every region's result, and the new states of the regions whose state changed.

        `rows` and `refs` belong to the shot's crops. The daemon learns only from those.
        """

        def ask(names: list[str], refs: list[str] | None) -> None:
            assert self.served is not None
            vectors = np.stack([self._vectors[name] for name in names])
            answer = follower.predict(client, self.served, shot.camera, vectors, refs)
            for name, label, confidence in zip(
                names, answer.labels, answer.confidence, strict=True
            ):
                self._answers[name] = label, confidence, answer.model

        self._vectors.update(zip(shot.crops, rows, strict=True))
        self._refs.update(zip(shot.crops, refs, strict=True))
        now, kept = shot.frame.arrived, [name for name in self._states if name not in shot.crops]
        if shot.crops:
            ask(list(shot.crops), refs)
        versions = {version for _, _, version in self._answers.values()}
        if kept and (len(versions) > 1 or now - self._asked_at >= ASK_SECONDS):
            ask(kept, None)
            self._asked_at = now

        results, changes, lag = [], [], round(time.monotonic() - now, 3)
        for name, steady in self._states.items():
            label, confidence, model = self._answers[name]
            if has_changed := steady.update(label, confidence, now):
                self._since[name] = shot.time - timedelta(seconds=now - steady.since)
            answer = label, round(confidence, 4), model, self._refs[name], lag
            state = str(steady.state), self._since[name], name not in shot.crops
            results.append(Result(shot.time, shot.camera, name, *answer, *state))
            if has_changed:
                changes.append(replace(results[-1], label=steady.state))
        return results, changes


def embed(shots: list[Shot], trackers: dict[str, Tracker]) -> dict[str, Matrix]:
    """Return each camera's rows, from one batch for each backbone. They differ in a rollout."""
    groups: dict[Backbone, list[Shot]] = defaultdict(list)
    for shot in shots:
        if shot.crops and (served := trackers[shot.camera].served):
            groups[served.backbone].append(shot)
    rows = {shot.camera: np.zeros((0, 0), np.float32) for shot in shots}
    for backbone, group in groups.items():
        vectors = backbone.embed([backbone.resize(c) for x in group for c in x.crops.values()])
        parts = np.split(vectors, np.cumsum([len(shot.crops) for shot in group])[:-1])
        rows.update(zip((shot.camera for shot in group), parts, strict=True))
    return rows
