"""Answers a frame's regions, and runs the backbone only on those that have changed."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from PIL import Image

from streamda.arrays import Matrix
from streamda.cameras.changes import ChangeDetector
from streamda.cameras.following import Follower, Served
from streamda.cameras.outputs import Result
from streamda.cameras.steady import SteadyState
from streamda.client.client import Client
from streamda.inputs import Label
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Frame
from streamda.pictures.regions import WHOLE_FRAME, Pixels, in_shares
from streamda.wire.messages import Refusal


class Shot(NamedTuple):
    """A frame, with the crops and refs of the regions that need a new answer."""

    frame: Frame
    time: datetime
    crops: dict[str, Image.Image]
    refs: dict[str, str]


class Tracker:
    """One camera's regions, each with its last vector and its steady state."""

    def __init__(self, name: str, camera: Camera) -> None:
        settings = {region: camera.state_of(region) for region in camera.regions or WHOLE_FRAME}
        self._name, self._max_ages = name, [each.max_age for each in settings.values()]
        self._states = {region: SteadyState(each) for region, each in settings.items()}
        self._since: dict[str, datetime] = {}
        self._layout: object = None  # the size, boxes and backbone that the detector was made for
        self._vectors: dict[str, Matrix] = {}
        self._refs: dict[str, str] = {}
        self.served: Served | None = None

    @property
    def is_calm(self) -> bool:
        """Whether no region changed in the last frame, and no state is about to change."""
        return self._changes.is_calm and not any(x.in_doubt for x in self._states.values())

    def look(
        self, frame: Frame, boxes: dict[str, Pixels], served: Served | None
    ) -> dict[str, Image.Image]:
        """Crop the regions that need a new vector, embed them for `served`, and return the crops.

        A region whose state is in doubt gets a new vector too, since noise may have misled it.
        """
        layout = frame.size, boxes, served and served.backbone
        if layout != self._layout:
            shares = [in_shares(boxes[region], frame.size) for region in self._states]
            self._layout, self._changes = layout, ChangeDetector(shares, self._max_ages)
        self.served, doubts = served, [each.in_doubt for each in self._states.values()]
        due = zip(self._states, self._changes.due(frame.planes, frame.arrived, doubts), strict=True)
        crops = {region: frame.crop(boxes[region]) for region, is_due in due if is_due}
        if served and crops:
            vectors = served.backbone.embed([served.backbone.resize(x) for x in crops.values()])
            self._vectors.update(zip(crops, vectors, strict=True))
        return crops

    def start_over(self) -> None:
        """Crop every region of the next frame, because this one got no answers."""
        self._layout = None

    def answer(
        self, shot: Shot, client: Client, follower: Follower
    ) -> tuple[list[Result], list[Result]]:
        """Return every region's result, and the new states of the regions whose state changed."""
        self._refs |= shot.refs
        refs = list(shot.refs.values())
        answers = self._ask(client, follower, list(shot.crops), refs) if refs else {}
        # Unchanged regions are sent too, so that a new model or an absent daemon shows at once.
        if kept := [region for region in self._states if region not in shot.crops]:
            answers |= self._ask(client, follower, kept)

        now = shot.frame.arrived
        results, changes, lag = [], [], round(time.monotonic() - now, 3)
        for region, steady in self._states.items():
            label, confidence, model = answers[region]
            if has_changed := steady.update(label, confidence, now):
                self._since[region] = shot.time - timedelta(seconds=now - steady.since)
            answer = label, round(confidence, 4), model, self._refs[region], lag
            state = str(steady.state), self._since[region], region not in shot.crops
            results.append(Result(shot.time, self._name, region, *answer, *state))
            if has_changed:
                changes.append(replace(results[-1], label=steady.state))
        return results, changes

    def _ask(
        self, client: Client, follower: Follower, regions: list[str], refs: list[str] | None = None
    ) -> dict[str, tuple[Label, float, int]]:
        """Return each region's label, confidence and model. With refs, the daemon also learns."""
        assert self.served is not None
        rows = np.stack([self._vectors[region] for region in regions])
        client.extractor = str(self.served.backbone.extractor)
        try:
            if refs:
                answer = client.predict(self._name, rows, refs=refs)
            else:
                answer = client.predict_with(None, self._name, rows)
        except Refusal as refusal:
            if refusal.code not in ("wrong_extractor", "wrong_width"):
                raise
            # Until the new backbone has arrived, the model that matches the old one answers.
            follower.look_soon()
            answer = client.predict_with(self.served.fingerprint, self._name, rows)
        each = zip(regions, answer.labels, answer.confidence, strict=True)
        return {region: (label, confidence, answer.model) for region, label, confidence in each}
