"""Simulated cameras played at a daemon, with the score kept on the cameras' side."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import count
from statistics import fmean
from typing import Any, NamedTuple

from streamda.arrays import Matrix
from streamda.client.client import Client
from streamda.demo.cameras import CAMERAS, Camera, Digits
from streamda.model.source import SourceModel

BATCH = 8
TICK_SECONDS = 0.05
TICKS_A_SCORE = 8
WINDOW = 500  # rows over which accuracy is taken


class Score(NamedTuple):
    camera: Camera
    picture: Matrix  # the last row that it sent
    source: float
    adapted: float
    status: dict[str, Any]  # as the daemon reports it


class Event(NamedTuple):
    """One of the daemon's decisions, and when the demo heard of it."""

    seconds: float
    camera: str
    kind: str
    reason: str


class Scoreboard(NamedTuple):
    seconds: float
    scores: list[Score]
    events: list[Event]  # all but the routine refreshes, oldest first
    tuning: str  # the daemon's words


def play_cameras(
    client: Client, model: SourceModel, digits: Digits, seconds: float
) -> Iterator[Scoreboard]:
    """The standings a few times a second, and at the end. No label is ever sent."""
    source = {camera: deque[bool](maxlen=WINDOW) for camera in CAMERAS}
    adapted = {camera: deque[bool](maxlen=WINDOW) for camera in CAMERAS}
    pictures: dict[Camera, Matrix] = {}
    events: dict[tuple[str, int], Event] = {}
    start = time.monotonic()
    for tick in count(1):
        elapsed = time.monotonic() - start
        for camera in CAMERAS:
            rows, truth = digits.frames(camera, BATCH, late=elapsed >= seconds / 2)
            source[camera].extend(model.predict(rows) == truth)
            adapted[camera].extend(truth == client.predict(camera.name, rows).labels)
            pictures[camera] = rows[-1].reshape(digits.shape)

        if elapsed >= seconds or tick % TICKS_A_SCORE == 0:
            scores = []
            for camera in CAMERAS:
                report = client.status(camera.name)
                status = report["streams"][camera.name]
                accuracies = fmean(source[camera]), fmean(adapted[camera])
                scores.append(Score(camera, pictures[camera], *accuracies, status))
                for decision in status["decisions"]:
                    if decision["kind"] != "refresh":
                        event = Event(elapsed, camera.name, decision["kind"], decision["reason"])
                        events.setdefault((camera.name, decision["number"]), event)
            tuning = report["daemon"]["tuning"]
            yield Scoreboard(elapsed, scores, list(events.values()), tuning)
        if elapsed >= seconds:
            return
        time.sleep(max(0, start + elapsed + TICK_SECONDS - time.monotonic()))
