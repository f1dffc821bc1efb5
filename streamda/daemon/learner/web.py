"""/metrics, /healthz and /readyz."""

import socket
import threading
from http import HTTPStatus
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.registry import Collector

from streamda.daemon import logs
from streamda.daemon.counters import LEARNER_HEARTBEAT, SERVER_HEARTBEAT, SERVING, Counters

HUNG_SECONDS = 60


class Web(ThreadingTCPServer):
    """Serves from its own threads until the process ends.

    Not an HTTPServer, which looks up its own host name as it binds.
    """

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], metrics: Collector, counters: Counters) -> None:
        host, port = address
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._counters = counters
        registry = CollectorRegistry()
        registry.register(metrics)
        try:
            super().__init__(address, _Handler.factory(registry))
        except OSError as error:
            raise OSError(
                f"cannot serve metrics on {host}:{port}: {error.strerror}; "
                "name a free address with --metrics"
            ) from None
        host = f"[{host}]" if ":" in host else host
        self.url = f"http://{host}:{self.server_address[1]}/metrics"
        threading.Thread(target=self.serve_forever, name="web", daemon=True).start()

    def probes(self) -> dict[str, bool]:
        """Both fail once either process's loop has hung. Starting may take its time."""
        serving = bool(self._counters.daemon[SERVING])
        silence = max(map(self._counters.seconds_since, (SERVER_HEARTBEAT, LEARNER_HEARTBEAT)))
        hung = serving and silence >= HUNG_SECONDS
        return {"/healthz": not hung, "/readyz": serving and not hung}


class _Handler(MetricsHandler):
    server: Web
    timeout = 10  # so that a client that says nothing does not keep a thread

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            pass  # a scraper that gave up
        except Exception as error:
            logs.error("scrape failed", error)

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            super().do_GET()
        elif (passes := self.server.probes().get(path)) is None:
            self._say(HTTPStatus.NOT_FOUND)
        else:
            self._say(HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE)

    def _say(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{status.phrase}\n".encode())
