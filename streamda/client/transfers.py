"""Source models and backbones travel in parts, so their size meets no limit of one message."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from streamda.wire.messages import PART_BYTES, Refusal

Ask = Callable[..., tuple[dict[str, Any], bytes]]  # makes one request with the fields given


def download(ask: Ask) -> tuple[dict[str, Any], bytes]:
    """The first reply's header, and the whole file."""
    first, part = ask(offset=0)
    parts = [part]
    for offset in range(PART_BYTES, first["size"], PART_BYTES):
        header, part = ask(offset=offset)
        if header["fingerprint"] != first["fingerprint"]:
            raise Refusal("busy", "a rollout changed the model while it was fetched; try again")
        parts.append(part)
    return first, b"".join(parts)


def upload(ask: Ask, file: bytes) -> dict[str, Any]:
    """The header of the last reply. The daemon acts only once it has all parts."""
    call = uuid4().hex
    for part, offset in enumerate(range(0, max(len(file), 1), PART_BYTES)):
        end = offset + PART_BYTES
        header, _ = ask(payload=file[offset:end], client=call, part=part, more=end < len(file))
    return header
