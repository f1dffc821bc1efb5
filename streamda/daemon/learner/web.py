"""/metrics, /healthz and /readyz."""

import gzip
import threading
from collections.abc import Callable
from http import HTTPStatus

from flask import Flask, Response, request
from waitress.server import create_server

from streamda.daemon import logs
from streamda.daemon.access import listen
from streamda.daemon.counters import LEARNER_HEARTBEAT, SERVER_HEARTBEAT, SERVING, Counters

HUNG_SECONDS = 60


def serve_metrics(address: tuple[str, int], scrape: Callable[[], bytes], counters: Counters) -> str:
    """Serve from other threads until the process ends, and return the URL of the metrics."""
    app = Flask(__name__, static_folder=None)

    @app.get("/metrics")
    def metrics() -> Response:
        try:
            body = scrape()
        except Exception as error:
            logs.error("scrape failed", error)
            return Response(status=HTTPStatus.INTERNAL_SERVER_ERROR)
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        if request.accept_encodings["gzip"]:  # the default level takes longer than the scrape
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        return Response(body, headers=headers)

    @app.get("/<any(healthz, readyz):name>")
    def probe(name: str) -> Response:
        """Both fail once either process's loop has hung. Starting may take its time."""
        silence = max(map(counters.seconds_since, (SERVER_HEARTBEAT, LEARNER_HEARTBEAT)))
        passes = silence < HUNG_SECONDS if counters.daemon[SERVING] else name == "healthz"
        status = HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE
        return Response(f"{status.phrase}\n", status, mimetype="text/plain")

    listener, place = listen(address, "metrics", "--metrics")
    server = create_server(app, sockets=[listener], channel_timeout=10)
    threading.Thread(target=server.run, name="web", daemon=True).start()
    return f"http://{place}/metrics"
