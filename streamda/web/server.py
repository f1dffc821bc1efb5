"""Serving the page on loopback, to whoever has its link and to nobody else."""

import logging
import mimetypes
import secrets
import socket
from typing import Any

from flask import Flask, Response, abort, redirect
from waitress.server import create_server

from streamda.web.api import Api

HOST = "127.0.0.1"
THREADS = 8  # a browser opens six connections, and a daemon that is away holds up two
MAX_REQUEST_BYTES = 1 << 20
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
WRONG_LINK = "This link is out of date. Open the one that streamda review printed last."


class Server:
    """Every path begins with a token. A cookie would also go to the machine's other ports.

    `launch_link` leads to `link` once. It is for a browser's command line, which the machine's
    other users can read.
    """

    def __init__(self, api: Api, port: int) -> None:
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise OSError(f"cannot serve the page: {error.strerror}; give another --port") from None
        token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        origin = f"http://{HOST}:{listener.getsockname()[1]}"
        self.link, self.launch_link = f"{origin}/{token}/", f"{origin}/launch/{ticket}"
        logging.getLogger("waitress.queue").disabled = True  # pictures always queue
        self._server = create_server(
            _app(api, token, {ticket}),
            sockets=[listener],
            threads=THREADS,
            max_request_body_size=MAX_REQUEST_BYTES,
        )

    def run(self) -> None:
        """Until Ctrl-C."""
        self._server.run()


def _app(api: Api, token: str, tickets: set[str]) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text
    app = Flask(__name__, static_url_path="/<token>/static")
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.add_url_rule("/<token>/", "page", lambda: app.send_static_file("index.html"))
    app.register_blueprint(api.routes(), url_prefix="/<token>/api")

    @app.get("/launch/<ticket>")
    def launch(ticket: str) -> Any:
        if ticket not in tickets:
            abort(403, WRONG_LINK)
        tickets.remove(ticket)
        return redirect(f"/{token}/")

    @app.url_value_preprocessor
    def check_token(endpoint: str | None, values: dict[str, Any] | None) -> None:
        given = (values or {}).pop("token", "").encode()
        if endpoint not in (None, "launch") and not secrets.compare_digest(given, token.encode()):
            abort(403, WRONG_LINK)

    @app.errorhandler(403)
    def explain(error: Any) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    return app
