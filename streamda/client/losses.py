"""The count of rows that `Client.send` did not deliver, and why."""

import logging
from math import inf
from time import monotonic

from streamda.wire.messages import Refusal, Request

log = logging.getLogger("streamda.client")

QUIET_SECONDS = 60  # Between two warnings of one kind, since a camera sends many times a second.


class Losses:
    def __init__(self) -> None:
        self.rows = 0
        self.last_refusal: Refusal | None = None
        self._warned_at: dict[str, float] = {}

    def add(self, request: Request, kind: str, cause: str) -> None:
        self.rows += request.shape[0] if request.shape else 0
        if monotonic() - self._warned_at.get(kind, -inf) > QUIET_SECONDS:
            self._warned_at[kind] = monotonic()
            log.warning("Dropped rows of %r: %s (%d so far)", request.stream, cause, self.rows)

    def add_refused(self, request: Request, refusal: Refusal) -> None:
        self.last_refusal = refusal
        self.add(request, refusal.code, refusal.message)
