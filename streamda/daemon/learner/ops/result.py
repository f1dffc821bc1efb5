"""What an op has to say, and what must be on disk before that is said."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamda.daemon.learner.stream import Stream


class Result(NamedTuple):
    fields: dict[str, Any]
    payload: bytes = b""
    recorded: Sequence[Stream] = ()  # the reply waits for their records,
    checkpoint: Stream | None = None  # and then for this stream's checkpoint
