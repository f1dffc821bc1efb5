"""The calls of a client that show the state of streams, and act on them."""

import time
from typing import Any

from streamda.client.reports import merged
from streamda.client.session import Session, new_request
from streamda.client.transfers import move
from streamda.wire.messages import Action, check_stream_name
from streamda.wire.routing import rank


class Operating(Session):
    def status(self, stream: str | None = None) -> dict[str, Any]:
        """The whole fleet, or one stream with its recent decisions.

        `streams` maps names to records, each from the daemon that saw the stream last. `daemons`
        maps endpoints to what each says of itself, and `daemon` is the first of those.
        `unreachable` maps the endpoints that did not answer to the likely reason.
        """
        replies = self._failover.ask_all(new_request("status", stream, source=self.source))
        headers = {endpoint: reply.header for endpoint, reply in self._holders(replies).items()}
        return merged(headers, self._absent(replies))

    def history(self, stream: str) -> dict[str, Any]:
        """The stream's `hours` and `events`, oldest first, from the first daemon that holds it."""
        holders = self._holders(self._failover.ask_all(new_request("history", stream)))
        header = next(iter(holders.values())).header
        return {"hours": header["hours"], "events": header["events"]}

    def control(self, stream: str, action: Action) -> str:
        """Act on a stream, on every daemon that holds it, and return what was done in words.

        Raises ConnectionError if it missed the stream's home, to which the stream will return,
        or if `forget` missed any daemon, since each may hold rows.
        """
        request = new_request("control", stream, action=action, decided_at=time.time())
        replies = self._failover.ask_all(request)
        holders = self._holders(replies)
        message: str = next(iter(holders.values())).header["message"]
        if action == "forget":
            self._failover.rows_sent[stream] = 0
        missed = self._absent(replies) | {
            endpoint: reply.refusal.message
            for endpoint, reply in replies.items()
            if reply.refusal and not reply.lacks_stream
        }
        if not missed:
            return message
        others = ", ".join(f"{endpoint} ({cause})" for endpoint, cause in missed.items())
        message = f"{message}, on {', '.join(holders)} but not on {others}"
        if action == "forget":
            raise ConnectionError(f"{message}, which may still hold rows: repeat this later")
        if (home := rank(self.endpoints, stream)[0]) in missed:
            raise ConnectionError(f"{message}. Repeat this on {home}, the stream's home")
        return message

    def rename(self, old: str, new: str) -> str:
        """Give a stream another name, with its labels, decisions, history and model.

        If the camera already sends under the new name, the two merge. A rename that fails halfway
        loses nothing, and can be repeated.
        """
        if check_stream_name(old) == check_stream_name(new):
            raise ValueError(f"the stream is called {new!r} already")
        replies = self._failover.ask_all(new_request("status", old))
        if absent := self._absent(replies):
            raise TimeoutError(f"nothing was done, since {', '.join(absent)} did not answer")
        for holder in self._holders(replies):
            move(self.ask, old, holder, rank(self.endpoints, new)[0], new)
        self._failover.rows_sent[old] = 0
        return f"renamed to {new}, with its labels, decisions, history and model"
