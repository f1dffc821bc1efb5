"""Simulated cameras played at a daemon, with the score kept on the cameras' side."""

import time
from collections import deque
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from streamda.adaptation.source import SourceModel
from streamda.offline.cameras import CAMERAS, Camera, Digits
from streamda.wire.client import Client

BATCH = 8
TICK_SECONDS = 0.05
TICKS_A_SCORE = 5
WINDOW = 400  # rows over which accuracy is taken


class Score(NamedTuple):
    camera: Camera
    frozen: float
    adapted: float
    status: dict[str, Any]  # as the daemon reports it


class Scoreboard(NamedTuple):
    seconds: float
    rows: int  # sent by each camera
    scores: list[Score]
    tuning: str  # the daemon's words


def play_cameras(
    client: Client, model: SourceModel, digits: Digits, seconds: float
) -> Iterator[Scoreboard]:
    """The standings a few times a second, and at the end. No label is ever sent."""
    frozen = {camera: deque[bool](maxlen=WINDOW) for camera in CAMERAS}
    adapted = {camera: deque[bool](maxlen=WINDOW) for camera in CAMERAS}
    start, ticks, over = time.monotonic(), 0, False
    while not over:
        elapsed = time.monotonic() - start
        over = elapsed >= seconds
        for camera in CAMERAS:
            rows, truth = digits.frames(camera, BATCH, late=elapsed >= seconds / 2)
            frozen[camera].extend(model.predict(rows) == truth)
            adapted[camera].extend(truth == client.predict(camera.name, rows).labels)
        ticks += 1
        if over or ticks % TICKS_A_SCORE == 0:
            report = client.status()
            scores = [
                Score(c, fmean(frozen[c]), fmean(adapted[c]), report["streams"][c.name])
                for c in CAMERAS
            ]
            yield Scoreboard(elapsed, ticks * BATCH, scores, report["daemon"]["tuning"])
        time.sleep(max(0, start + elapsed + TICK_SECONDS - time.monotonic()))
