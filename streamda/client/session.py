"""What all calls of a client share: its connections, and the ways to ask the daemons."""

import weakref
from collections.abc import Iterable
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, SupportsFloat
from uuid import uuid4

from streamda.client.failover import Failover
from streamda.client.packing import pack
from streamda.client.records import Reply
from streamda.wire import keys
from streamda.wire.messages import (
    DEFAULT_ENDPOINT,
    VERSION,
    Message,
    Request,
    check_file_size,
    check_stream_name,
)
from streamda.wire.routing import rank


class Session:
    """The connections to a set of daemons. `Client` describes the arguments."""

    def __init__(
        self,
        endpoints: str | Iterable[str] = DEFAULT_ENDPOINT,
        timeout: float = 5.0,
        *,
        key: Path | str | None = None,
        server_key: Path | str | None = None,
        extractor: str | None = None,
        source: str | None = None,
    ) -> None:
        given = [endpoints] if isinstance(endpoints, str) else endpoints
        self.endpoints, self.extractor = list(dict.fromkeys(map(str, given))), extractor
        self.source = source
        if not self.endpoints:
            raise ValueError(f"a Client needs at least one endpoint, such as {DEFAULT_ENDPOINT}")
        if not (isinstance(timeout, SupportsFloat) and 0 < float(timeout) < inf):
            raise ValueError(f"the time-out is {timeout!r}; give a positive number of seconds")
        if (key is None) != (server_key is None):
            raise ValueError("give both keys: your own secret key, and the daemon's public one")
        secure = None
        if key is not None and server_key is not None:
            secure = partial(keys.secure_client, key_file=key, server_key_file=server_key)
        named = {"key": key, "server_key": server_key, "extractor": extractor, "source": source}
        self._reopen = partial(type(self), self.endpoints, timeout, **named)  # type: ignore[arg-type]
        self._name = uuid4().hex[:16]
        self._unanswered: dict[str, tuple[bytes, list[Request]]] = {}  # by stream, with a digest
        self._failover = Failover(self.endpoints, float(timeout), secure)
        # A program that ends without `close` still delivers its last rows.
        self._close = weakref.finalize(self, self._failover.close)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled client becomes a new connection to the same daemons."""
        return self._reopen, ()

    def ask(
        self, endpoint: str, op: str, stream: str | None = None, payload: bytes = b"", **fields: Any
    ) -> tuple[dict[str, Any], bytes]:
        """Any request of the wire protocol to one daemon, and its reply's header and payload."""
        check_file_size(len(payload))
        message = Message(new_request(op, stream, **fields), payload)
        return self._failover.ask_one(endpoint, message).accepted()[:2]

    def ask_serving(self, op: str, stream: str, **fields: Any) -> tuple[dict[str, Any], bytes]:
        """As `ask`, of the daemon that would answer the stream's rows now."""
        message = Message(new_request(op, stream, source=self.source, **fields), b"")
        return self._failover.ask(message).accepted()[:2]

    def close(self) -> None:
        """Wait for the rows that are still under way, giving up after a time-out of silence."""
        self._close()

    def _pack(
        self, op: str, stream: str, rows: Any, labels: Any = None, refs: Any = None, **fields: Any
    ) -> list[Message]:
        sender = {"client": self._name, "extractor": self.extractor, "source": self.source} | fields
        return list(pack(new_request(op, check_stream_name(stream), **sender), rows, labels, refs))

    def _ask_holder(self, op: str, stream: str, **fields: Any) -> Reply:
        return self._at_holder(Message(new_request(op, check_stream_name(stream), **fields), b""))

    def _at_holder(self, message: Message) -> Reply:
        """Ask the first daemon that holds the stream, and never its stand-in.

        There a ref may mean another row, and a label would be left behind.
        """
        for endpoint in rank(self.endpoints, str(message.request.stream)):
            if not (reply := self._failover.ask_one(endpoint, message)).lacks_stream:
                break
        return reply.accepted()

    def _absent(self, replies: dict[str, Reply]) -> dict[str, str]:
        """The daemons that did not answer, each with the likely reason."""
        return {name: why for name, why in self._failover.troubles().items() if name not in replies}

    def _holders(self, replies: dict[str, Reply]) -> dict[str, Reply]:
        """The successful replies. Of the daemons that know the stream, the first one decides."""
        first = next((reply for reply in replies.values() if not reply.lacks_stream), None)
        if first is None and (absent := self._absent(replies)):
            raise TimeoutError(
                f"no daemon that answered holds this stream, and {', '.join(absent)} did not answer"
            )
        (first or next(iter(replies.values()))).accepted()
        return {endpoint: reply for endpoint, reply in replies.items() if not reply.refusal}


def new_request(op: str, stream: str | None, **fields: Any) -> Request:
    return Request(VERSION, op, stream if stream is None else check_stream_name(stream), **fields)
