"""/metrics, /healthz and /readyz."""

import gzip
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client.exposition import gzip_accepted

from streamda.daemon import logs
from streamda.daemon.counters import LEARNER_HEARTBEAT, SERVER_HEARTBEAT, SERVING, Counters

HUNG_SECONDS = 60
_TEXT, _METRICS = "text/plain; charset=utf-8", "text/plain; version=0.0.4; charset=utf-8"


class Web(ThreadingTCPServer):
    """Serves from its own threads until the process ends.

    Not an HTTPServer, which looks up its own host name as it binds.
    """

    allow_reuse_address = daemon_threads = True

    def __init__(
        self, address: tuple[str, int], scrape: Callable[[], bytes], counters: Counters
    ) -> None:
        host, port = address
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.scrape, self._counters = scrape, counters
        try:
            super().__init__(address, _Handler)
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


class _Handler(BaseHTTPRequestHandler):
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
            self._say(HTTPStatus.OK, self.server.scrape(), _METRICS)
        elif (passes := self.server.probes().get(path)) is None:
            self._say(HTTPStatus.NOT_FOUND)
        else:
            self._say(HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""

    def _say(self, status: HTTPStatus, body: bytes = b"", kind: str = _TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if body and gzip_accepted(self.headers.get("Accept-Encoding", "")):
            body = gzip.compress(body, compresslevel=1)  # the default takes longer than the scrape
            self.send_header("Content-Encoding", "gzip")
        body = body or f"{status.phrase}\n".encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
