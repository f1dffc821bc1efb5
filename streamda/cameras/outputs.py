"""The results of `watch`, the base class of its outputs, and the JSON and Prometheus outputs."""

import sys
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from streamda.daemon import logs
from streamda.pictures.decoding import Frame
from streamda.wire.cameras import CameraReport


class Result(msgspec.Struct):
    """One region in one frame."""

    time: datetime  # when the frame arrived
    camera: str
    region: str
    label: int | str
    confidence: float
    model: int
    ref: str  # of the crop that was answered
    lag: float  # seconds from the frame's arrival to this answer
    state: str  # the steady state: a class, or "unsure"
    since: datetime  # when the evidence for that state began
    kept: bool  # whether the pixels had not changed, so that the backbone did not run


class Output:
    """Receives results and reports. No method may wait for the network."""

    def show(self, camera: str, frame: Frame) -> None:
        """Take a frame, which may or may not get answers."""

    def publish(self, results: Sequence[Result]) -> None:
        """Take the results of all regions of one frame."""

    def change(self, states: Sequence[Result]) -> None:
        """Take the regions whose state has changed in a frame. Their `label` is the state."""

    def report(self, camera: str, report: CameraReport) -> None:
        """Take a camera's new report. While that names a problem, its states do not hold."""

    def count_dropped(self, camera: str, frames: int) -> None:
        """Count further frames that were damaged or late."""


class JsonLines(Output):
    """Prints results, or appends them to a file, which may be rotated or removed at any time."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._failing = path, False
        if path:
            path.open("ab").close()

    def publish(self, results: Sequence[Result]) -> None:
        lines = msgspec.json.Encoder().encode_lines(results)
        if self._path is None:
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()
            return
        try:
            with self._path.open("ab") as file:
                file.write(lines)
            self._failing = False
        except OSError as error:  # A full disk should not silence MQTT too.
            if not self._failing:
                logs.warning("results not written", cause=str(error))
            self._failing = True


class Metrics(Output):
    """Serves each camera's state and counts to Prometheus."""

    def __init__(self, address: str, cameras: Collection[str]) -> None:
        registry = CollectorRegistry()

        def metric(kind: Any, name: str, words: str) -> dict[str, Any]:
            family = kind(f"streamda_watch_{name}", words, ["camera"], registry=registry)
            return {camera: family.labels(camera) for camera in cameras}

        self._online = metric(Gauge, "online", "1 while the camera gets answers.")
        self._offline = metric(Gauge, "camera_offline", "1 while it gives no good frames.")
        self._moved = metric(Gauge, "moved_ratio", "How far its regions are off, if it has moved.")
        self._lag = metric(Gauge, "lag_seconds", "From a frame to its answer.")
        self._frames = metric(Counter, "frames", "Frames answered.")
        self._dropped = metric(Counter, "dropped_frames", "Frames that were damaged or late.")
        self._runs = metric(Counter, "backbone_runs", "Crops that went through the backbone.")
        host, port = address.rsplit(":", 1)
        try:
            self._server, _ = start_http_server(int(port), host.strip("[]"), registry)
        except (OSError, OverflowError) as error:
            raise OSError(f"cannot serve metrics on {address}: {error}") from None
        logs.info("serving metrics", url=f"http://{host}:{self._server.server_port}/metrics")

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def publish(self, results: Sequence[Result]) -> None:
        camera = results[0].camera
        self._frames[camera].inc()
        self._runs[camera].inc(sum(not result.kept for result in results))
        self._lag[camera].set(results[0].lag)

    def report(self, camera: str, report: CameraReport) -> None:
        self._online[camera].set(report.problem is None)
        self._offline[camera].set(report.problem == "offline")
        self._moved[camera].set(report.moved.slid if report.moved else 0)

    def count_dropped(self, camera: str, frames: int) -> None:
        self._dropped[camera].inc(frames)
