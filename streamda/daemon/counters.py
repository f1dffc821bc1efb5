"""Counters in memory that the server and the learner share.

The server adds to them and the learner reads them, so a scrape is always up to date and costs the
reply path nothing. Each number has one writer at a time, and needs no lock.
"""

import mmap
import time
from bisect import bisect_left
from typing import TypeAlias

Counts: TypeAlias = "memoryview[float]"

# Places in a stream's counts. LAST_SEEN is a Unix time.
RECEIVED, ANSWERED, SKIPPED, UNKNOWN, LAST_SEEN = range(_PER_STREAM := 5)
# Places in the daemon's counts. SERVING is 0 or 1; a heartbeat is a time on the monotonic clock.
ALL_ANSWERED, DROPPED_REPLIES, REPLY_SECONDS, QUEUED_ROWS, SERVING = range(5)
SERVER_HEARTBEAT, LEARNER_HEARTBEAT = range(5, _PER_DAEMON := 7)

REPLY_BOUNDS = (25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 1.0)

# Listed ahead, so that each series starts at 0 and its first rejection shows as an increase.
# A code that is not listed is counted as `internal`.
CODES = (
    *("bad_frames", "bad_header", "bad_version", "bad_op", "bad_stream", "bad_shape"),
    *("bad_dtype", "bad_payload", "bad_labels", "bad_action", "bad_format", "too_large"),
    *("wrong_width", "not_finite", "wrong_extractor", "too_many_streams", "unknown_stream"),
    *("forbidden", "busy", "not_possible", "not_saved", "internal"),
    *("bad_source", "wrong_source", "no_token"),
)


class Counters:
    """The counts of the daemon and of each stream. A process that is forked later shares them."""

    def __init__(self, max_streams: int) -> None:
        sizes = (_PER_DAEMON, len(REPLY_BOUNDS) + 1, len(CODES), max_streams * _PER_STREAM)
        # Adding to a memoryview's item takes half the time that ctypes or numpy do.
        self.daemon, self.replies, self.rejections, self._streams = (
            memoryview(mmap.mmap(-1, 8 * size)).cast("d") for size in sizes
        )

    def stream(self, slot: int) -> Counts:
        return self._streams[slot * _PER_STREAM : (slot + 1) * _PER_STREAM]

    def count_replies(self, replies: int, seconds: float) -> None:
        self.replies[bisect_left(REPLY_BOUNDS, seconds)] += replies
        self.daemon[REPLY_SECONDS] += replies * seconds

    def count_rejection(self, code: str) -> None:
        self.rejections[CODES.index(code if code in CODES else "internal")] += 1

    def beat(self, heartbeat: int) -> None:
        self.daemon[heartbeat] = time.monotonic()

    def seconds_since(self, heartbeat: int) -> float:
        return time.monotonic() - self.daemon[heartbeat]
