"""A limit on the bytes of messages that wait in memory, shared between the daemon's peers."""

from collections import Counter

LIMIT_BYTES = 64 << 20  # as much as a `Client` has under way
SHARE_BYTES = 32 << 10


class Budget:
    """Past the limit, a peer may still hold a small share, or a few messages of any size.

    So a peer that waits for each reply is served whatever the others do.
    """

    def __init__(self, messages_per_peer: int) -> None:
        self._messages_per_peer = messages_per_peer
        self._total, self._bytes, self._messages = 0, Counter[bytes](), Counter[bytes]()

    def admits(self, peer: bytes) -> bool:
        return (
            self._total < LIMIT_BYTES
            or self._bytes[peer] < SHARE_BYTES
            or self._messages[peer] < self._messages_per_peer
        )

    def add(self, peer: bytes, size: int) -> None:
        self._total += size
        self._bytes[peer] += size
        self._messages[peer] += 1

    def remove(self, peer: bytes, size: int) -> None:
        self._total -= size
        self._bytes[peer] -= size
        self._messages[peer] -= 1
        if not self._messages[peer]:
            del self._bytes[peer], self._messages[peer]
