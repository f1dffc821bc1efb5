"""Moves a stream to another daemon or another name. A move that is interrupted can be repeated."""

from collections.abc import Callable
from typing import Any

from streamda.wire.messages import Refusal

ATTEMPTS = 3  # for a stream whose record changes while it is copied

Ask = Callable[..., tuple[dict[str, Any], bytes]]  # `Client.ask`


def move(ask: Ask, name: str, holder: str, home: str, new_name: str | None = None) -> None:
    """The old copy is deleted only once the new one is on disk, and only if it has not changed."""
    old_name = name if new_name else None
    for attempt in range(1, ATTEMPTS + 1):
        copy, file = ask(holder, "checkpoint", name)
        if copy["left"]:
            raise ValueError(f"it has labels for an earlier extractor; upgrade {holder} first")
        origin = {"fingerprint": copy["fingerprint"], "have": copy["daemon"]}
        ask(home, "adopt", new_name or name, file, old_name=old_name, **origin)
        try:
            ask(holder, "control", name, action="forget", have=copy["have"], old_name=old_name)
            return
        except Refusal as refusal:
            if refusal.code != "busy" or attempt == ATTEMPTS:
                raise
