"""Which daemon serves a stream: rendezvous hashing, as docs/protocol.md specifies it."""

from collections.abc import Iterable
from hashlib import sha256


def score(endpoint: str, stream: str) -> int:
    """Return the first eight bytes of SHA-256(endpoint, a zero byte, stream), read big-endian."""
    return int.from_bytes(sha256(f"{endpoint}\0{stream}".encode()).digest()[:8], "big")


def rank(endpoints: Iterable[str], stream: str) -> list[str]:
    """Return the stream's home, and then the daemons that stand in for it, in order.

    A score does not depend on the other endpoints, so a new daemon takes its share of streams
    and moves none between the old ones.
    """
    return sorted(endpoints, key=lambda endpoint: (-score(endpoint, stream), endpoint))
