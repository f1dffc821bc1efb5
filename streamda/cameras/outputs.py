"""What `watch` says of each region, and the outputs that need no broker."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from streamda.daemon import logs


class Result(msgspec.Struct):
    time: datetime  # when the frame arrived
    camera: str
    region: str
    label: int | str
    confidence: float
    model: int
    ref: str
    lag: float  # seconds from then to this answer


class Output:
    """Where results go. No method may wait for the network."""

    def publish(self, results: Sequence[Result]) -> None:
        """One frame's results."""

    def set_online(self, camera: str, online: bool) -> None:
        """Whether a camera's last results still stand for what it sees."""


class JsonLines(Output):
    """The file is opened for each frame, so that it can be rotated or removed at any time."""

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
    def __init__(self, address: str, cameras: Iterable[str]) -> None:
        registry = CollectorRegistry()
        by_camera: dict[str, Any] = {"labelnames": ["camera"], "registry": registry}
        self._online = Gauge("streamda_watch_online", "1 while it gets answers.", **by_camera)
        self._frames = Counter("streamda_watch_frames", "Frames answered.", **by_camera)
        self._lag = Gauge("streamda_watch_lag_seconds", "From a frame to its answer.", **by_camera)
        for camera in cameras:
            self._online.labels(camera)
            self._frames.labels(camera)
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
        self._frames.labels(results[0].camera).inc()
        self._lag.labels(results[0].camera).set(results[0].lag)

    def set_online(self, camera: str, online: bool) -> None:
        self._online.labels(camera).set(online)
