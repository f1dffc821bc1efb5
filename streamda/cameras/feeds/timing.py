"""What the times of a stream's packets tell: its delay, its gaps, and which frames to decode."""

import math

BEHIND_SECONDS = 2.0  # A stream that stays this far behind for this long is opened again.
# Timestamps jitter, and frame rates vary. So a step counts as a gap only if it is at least this
# long, and this many times the step before it.
GAP_SECONDS, GAP_STEPS = 0.4, 4
SLACK_SECONDS = 0.08  # by which a frame may miss its time
CALM_SECONDS = 0.5  # the further time, at most, for which a calm camera waits for a key frame


class Timing:
    """After a stall, or over a slow link, packets that arrive now were taken long ago."""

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
    """Picks frames at a rate, and in step with the key frames, where decoding costs least.

    A frame needs all frames since the last key frame to be decoded. So the frames between the last
    turn and the next key frame cost nothing, and a turn waits for a key frame that is due soon.

    >>> turns = Turns(rate=1)
    >>> [n / 25 for n in range(175) if turns.is_due(n / 25, n % 50 == 0, is_calm=n > 100)]
    [0.0, 0.92, 1.92, 2.92, 4.0, 6.0]
    """

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._due = self._key_at = self._next_key_at = -math.inf

    def is_due(self, moment: float, is_key: bool, is_calm: bool) -> bool:
        """Return whether the frame of this moment gets a turn."""
        wait = self._interval - 2 * SLACK_SECONDS + is_calm * min(self._interval / 2, CALM_SECONDS)
        if is_key:
            self._key_at, self._next_key_at = moment, 2 * moment - self._key_at
        elif -SLACK_SECONDS < self._next_key_at - moment < wait:
            return False
        if moment < self._due - is_key * 2 * SLACK_SECONDS:
            return False
        self._due = max(self._due, moment - SLACK_SECONDS) + self._interval
        return True
