"""What a live stream's timestamps tell: that it has fallen behind, or that frames were lost."""

import math

BEHIND_SECONDS = 2.0  # A stream that stays this far behind for this long is opened again.
# Timestamps jitter, and frame rates vary. So a step counts as a gap only if it is at least this
# long, and this many times the step before it.
GAP_SECONDS, GAP_STEPS = 0.4, 4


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
