"""/metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import Self

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.registry import Collector

from streamda.daemon import logs

Probe = Callable[[], bool]


class Web(ThreadingTCPServer):
    """Serves from its own threads while it is open as a context manager.

    Not an HTTPServer, which looks up its own host name as it binds.
    """

    allow_reuse_address = daemon_threads = True

    def __init__(
        self, address: tuple[str, int], metrics: Collector, healthy: Probe, ready: Probe
    ) -> None:
        host, port = address
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.probes = {"/healthz": healthy, "/readyz": ready}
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

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.2,), name="web", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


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
        elif path not in self.server.probes:
            self._say(HTTPStatus.NOT_FOUND)
        else:
            passes = self.server.probes[path]()
            self._say(HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE)

    def _say(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{status.phrase}\n".encode())
