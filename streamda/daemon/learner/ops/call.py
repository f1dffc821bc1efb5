"""What an op is given, and what it returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Command
from streamda.wire.messages import unknown_stream


class Call:
    """A command with its parts joined, and the fleet that it is for."""

    def __init__(self, fleet: Fleet, command: Command) -> None:
        self.fleet, self.request, self.payload = fleet, command.request, command.payload
        self.names, self.key, self.role = command.names, command.key, command.role

    @property
    def stream(self) -> Stream:
        """The stream that the request names. Raises a Refusal if the fleet lacks it."""
        if self.names[0] not in self.fleet.streams:
            raise unknown_stream(self.names[0])
        return self.fleet.streams[self.names[0]]


class Result(NamedTuple):
    fields: dict[str, Any]
    payload: bytes = b""
    saved: Sequence[Stream] = ()  # The reply waits until their records are on disk,
    checkpoint: bool = False  # and perhaps their checkpoints too.
