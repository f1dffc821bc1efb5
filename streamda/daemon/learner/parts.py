"""Joins the messages of one `label`, `teach` or `rollout`, so that it is taken or refused whole."""

from msgspec.structs import replace

from streamda.daemon.link import Command
from streamda.wire.messages import MAX_HEADER_BYTES, Refusal

MOST_BYTES = 256 << 20  # of all unfinished calls, in which each header counts at its limit


def joined(command: Command, unfinished: dict[object, list[Command]]) -> Command | None:
    """Return the whole call as one command, or keep this part and return None if more follow."""
    last = command.request
    if not (last.part or last.more):
        return command
    call = last.op, last.stream, last.client, command.key
    parts = [*unfinished.pop(call, [])[: last.part], command]
    if len(parts) <= last.part:
        raise Refusal("busy", "the first messages of this call are not here; call again")
    if _size(parts) > MOST_BYTES:
        raise Refusal("too_large", f"a call may carry {MOST_BYTES >> 20} MiB, so none was taken")
    if last.more:
        unfinished[call] = parts
        while sum(map(_size, unfinished.values())) > MOST_BYTES:
            del unfinished[next(iter(unfinished))]
        return None
    requests = [part.request for part in parts]
    whole = replace(
        last,
        fingerprint=requests[0].fingerprint,
        labels=[label for each in requests for label in each.labels or ()],
        refs=[ref for each in requests for ref in each.refs or [None] * len(each.labels or ())],
        answers={ref: x for each in requests for ref, x in (each.answers or {}).items()},
        seen={ref: x for each in requests for ref, x in (each.seen or {}).items()},
    )
    return replace(command, request=whole, payload=b"".join(part.payload for part in parts))


def _size(parts: list[Command]) -> int:
    return sum(MAX_HEADER_BYTES + len(each.payload) for each in parts)
