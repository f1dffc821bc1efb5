"""Uses the times of a stream's packets to find its delay, its gaps and the frames to decode."""

import math

BEHIND_SECONDS = 2.0  # A stream that stays this far behind for this long is opened again.
# Timestamps jitter, and frame rates vary. So a step counts as a gap only if it is at least this
# long, and this many times the step before it.
GAP_SECONDS, GAP_STEPS = 0.4, 4
SLACK_SECONDS = 0.08  # by which a frame may miss its time
PULL = 0.01  # the share by which the turns may speed up or slow down, to meet the key frames


class Timing:
    """Measures how late packets arrive, as after a stall, and notices gaps between them."""

    def __init__(self) -> None:
        self.delay = 0.0  # of the last packet, in seconds more than the least that any has had
        self.has_gap = False  # whether the last packet came much later than those before it
        self.has_sped_up = False  # whether it came much sooner
        self.stays_behind = False
        self._last: tuple[float, float] | None = None
        self._step = self._on_time_at = math.inf

    def update(self, stamp: float, now: float) -> None:
        """Take a packet's time by the camera's clock, and the time of its arrival by ours."""
        if self._last:
            step = max(stamp - self._last[0], 0)
            waited = 0.99 * (now - self._last[1])  # A camera's clock may run a little slow.
            self.delay = max(self.delay + waited - step, 0)
            self.has_gap = step > max(GAP_SECONDS, GAP_STEPS * self._step)
            self.has_sped_up, self._step = step < self._step / 2, step
            if self.delay < BEHIND_SECONDS or waited > BEHIND_SECONDS:
                self._on_time_at = now
            self.stays_behind = now - self._on_time_at > BEHIND_SECONDS
        self._last = stamp, now


class Turns:
    """Picks a frame in each interval, which is called a turn, and prefers key frames.

    Any other frame needs all frames since the last key frame to be decoded. So a turn moves to a
    key frame that is up to half an interval away. That does not shift the later turns.

    >>> turns = Turns(interval=1)
    >>> [n / 25 for n in range(150) if turns.is_due(n / 25, is_key=n % 20 == 0)]
    [0.0, 0.8, 1.6, 3.2, 4.0, 4.8, 5.6]
    """

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._due = self._key_at = -math.inf
        self._key_interval = math.inf

    def is_due(self, moment: float, is_key: bool, may_skip: bool = False) -> bool:
        """Return whether the frame of this moment gets a turn.

        With `may_skip`, a whole turn may be left out to wait for a key frame.
        """
        half, late = self._interval / 2, moment - self._due
        if is_key:
            self._key_at, self._key_interval = moment, moment - self._key_at
        elif self._key_at == -math.inf:  # No frame can be decoded before the first key frame.
            return False
        else:
            to_next_key = self._key_at + self._key_interval - moment
            longest_wait = half + may_skip * self._interval
            if to_next_key > -SLACK_SECONDS and late + max(to_next_key, 0) < longest_wait:
                return False
        if late < -SLACK_SECONDS - is_key * min(half, self._key_interval / 2):
            return False
        if late > self._interval + half or (may_skip and late > half):
            self._due = moment  # Turns that were missed are not made up for.
        elif is_key and self._key_interval > self._interval + half:
            pull = PULL * self._interval
            self._due += min(max(late, -pull), pull)
        self._due = max(self._due, moment - half) + self._interval
        return True
