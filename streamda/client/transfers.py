"""Transfers that take several requests: models in parts, and streams between daemons.

Source models and backbones travel in parts, so their size meets no limit of one message. A stream's
move to another daemon or name can be repeated if it is interrupted.
"""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from streamda.wire.messages import PART_BYTES, Refusal

ATTEMPTS = 3  # for a stream whose record changes while it is copied

Ask = Callable[..., tuple[dict[str, Any], bytes]]  # `Client.ask`, perhaps with arguments bound


def download(ask: Ask) -> tuple[dict[str, Any], bytes]:
    """Fetch a file in parts. Return the first reply's header, and the whole file."""
    first, part = ask(offset=0)
    parts = [part]
    for offset in range(PART_BYTES, first["size"], PART_BYTES):
        header, part = ask(offset=offset)
        if header["fingerprint"] != first["fingerprint"]:
            raise Refusal("busy", "a rollout changed the model while it was fetched; try again")
        parts.append(part)
    return first, b"".join(parts)


def upload(ask: Ask, file: bytes) -> dict[str, Any]:
    """Send a file in parts, and return the last reply's header, which covers them all."""
    call = uuid4().hex
    for part, offset in enumerate(range(0, max(len(file), 1), PART_BYTES)):
        end = offset + PART_BYTES
        header, _ = ask(payload=file[offset:end], client=call, part=part, more=end < len(file))
    return header


def move(ask: Ask, name: str, holder: str, home: str, new_name: str | None = None) -> None:
    """Copy a stream to its home. Once that is on disk, delete the old copy if it is unchanged."""
    old_name = name if new_name else None
    for attempt in range(1, ATTEMPTS + 1):
        copy, file = ask(holder, "checkpoint", name)
        origin = {"fingerprint": copy["fingerprint"], "have": copy["daemon"]}
        origin["changes"] = copy["changes"]  # of the classes, which give its labels their names
        ask(home, "adopt", new_name or name, file, old_name=old_name, **origin)
        try:
            ask(holder, "control", name, action="forget", have=copy["have"], old_name=old_name)
            return
        except Refusal as refusal:
            if refusal.code != "busy" or attempt == ATTEMPTS:
                raise
