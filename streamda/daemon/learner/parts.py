"""Holds the first messages of a `label`, `teach` or `rollout` until the last one comes.

So a call is taken or refused whole, however large it is.
"""

from streamda.daemon.link import Command
from streamda.wire.messages import MAX_HEADER_BYTES, Refusal

MOST_BYTES = 256 << 20  # of all unfinished calls, in which each header counts at its limit


class Parts:
    def __init__(self) -> None:
        self._calls: dict[tuple[object, ...], list[Command]] = {}  # the longest unheard is first

    def gather(self, command: Command) -> list[Command]:
        """All parts of this command's call, or none while more are to come."""
        request = command.request
        call = request.op, request.stream, request.client, command.key
        earlier = self._calls.pop(call, []) if request.part or request.more else []
        parts = [*earlier[: request.part], command]
        if len(parts) <= request.part:
            raise Refusal("busy", "the first messages of this call are not here; call again")
        if _size(parts) > MOST_BYTES:
            limit = f"one call may carry {MOST_BYTES >> 20} MiB"
            raise Refusal("too_large", f"{limit}, so none of this one was taken")
        if not request.more:
            return parts
        self._calls[call] = parts
        while sum(map(_size, self._calls.values())) > MOST_BYTES:
            del self._calls[next(iter(self._calls))]
        return []


def _size(parts: list[Command]) -> int:
    return sum(MAX_HEADER_BYTES + len(each.payload) for each in parts)
