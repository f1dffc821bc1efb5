"""Serving the page on loopback, to whoever has its link and to nobody else."""

import json
import logging
import mimetypes
import secrets
import socket
from collections.abc import Callable, Iterable
from functools import partial
from inspect import signature
from typing import Any

import msgspec
from flask import Blueprint, Flask, Response, abort, redirect, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

Json = dict[str, Any]
View = Callable[..., object]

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
WRONG_LINK = "This link is out of date. Open the one that streamda printed last."


class Server:
    """The page, made of parts: a blueprint NAME answers at api/NAME, and has static/NAME/views.js.

    Every path begins with a token, because a cookie would also go to the machine's other ports.
    `launch_link` leads to `link` once. It is for a browser's command line, which the machine's
    other users can read.
    """

    def __init__(self, parts: Iterable[Blueprint], port: int, token: str | None = None) -> None:
        try:
            listener = socket.create_server((HOST, port))
        except OSError as error:
            raise OSError(f"cannot serve the page: {error.strerror}; give another --port") from None
        token, ticket = token or secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        origin = f"http://{HOST}:{listener.getsockname()[1]}"
        self.link, self.launch_link = f"{origin}/{token}/", f"{origin}/launch/{ticket}"
        logging.getLogger("waitress.queue").disabled = True  # pictures always queue
        app = _app(parts)
        _restrict(app, token, {ticket})
        self._server = create_server(
            app, sockets=[listener], threads=THREADS, max_request_body_size=MAX_REQUEST_BYTES
        )

    def run(self) -> None:
        """Serve until Ctrl-C."""
        self._server.run()


def part(name: str, reads: Iterable[View], changes: Iterable[View]) -> Blueprint:
    """Answer at each function's name, with its result as JSON, or as a JPEG picture if it is bytes.

    A read takes its arguments from a GET's query, and a change from a POST's JSON body.
    """
    routes = Blueprint(name, __name__)
    for route, views in (routes.get, reads), (routes.post, changes):
        for view in views:
            route(f"/{view.__name__}", endpoint=view.__name__)(partial(_answer, view))
    return routes


def _answer(view: View) -> Response:
    """Call the view with the request's arguments. Raises ValueError if a type is wrong."""
    is_post = request.method == "POST"
    given = msgspec.json.decode(request.get_data(), type=Json) if is_post else request.args
    arguments = {}
    for name, parameter in signature(view).parameters.items():
        if name in given or parameter.default is parameter.empty:
            arguments[name] = msgspec.convert(given.get(name), parameter.annotation, strict=False)
    if isinstance(answer := view(**arguments), bytes):
        return Response(answer, mimetype="image/jpeg")
    return Response(json.dumps(msgspec.to_builtins(answer)), mimetype="application/json")


def _app(parts: Iterable[Blueprint]) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text
    app = Flask(__name__, static_url_path="/<token>/static")
    app.add_url_rule("/<token>/", "page", lambda: app.send_static_file("shell/index.html"))
    app.add_url_rule("/<token>/api/parts", "parts", lambda: list(app.blueprints))
    for part in parts:
        app.register_blueprint(part, url_prefix=f"/<token>/api/{part.name}")
    app.register_error_handler(HTTPException, lambda error: _text(error.description, error.code))
    for mistake in (ValueError, msgspec.DecodeError):  # In older msgspec, it is no ValueError.
        app.register_error_handler(mistake, lambda error: _text(error, 422))
    app.register_error_handler(OSError, lambda error: _text(error, 503))
    return app


def _restrict(app: Flask, token: str, tickets: set[str]) -> None:
    """Refuse requests without the token, for other hosts, and from other origins."""
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]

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

    @app.before_request
    def check_origin() -> None:
        # A link on another site may open the page itself, which changes nothing.
        opens_page = request.endpoint in ("page", "launch")
        site = request.headers.get("Sec-Fetch-Site", "none")
        foreign = request.origin not in (None, request.host_url.rstrip("/"))
        if foreign or not (opens_page or site in ("same-origin", "none")):
            abort(403, "Requests from other origins are refused.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response


def _text(message: object, status: int) -> Response:
    return Response(str(message), status, mimetype="text/plain")
