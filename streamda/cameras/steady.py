"""Turns a region's answers, which flicker, into a state that holds."""

from streamda.inputs import Label
from streamda.pictures.cameras_file import StateSettings

UNSURE = "unsure"
DOUBT_FACTOR = 2  # A state that no answer supports for so many times `hold` becomes unsure.
LONG_GAP_SECONDS = 5  # After such a gap, the next frame may be as long in coming, so one decides.
JITTER = 0.9  # Frames that are meant to be a second apart may come a little sooner.


class SteadyState:
    """Each answer votes for its class, or for `unsure` if its confidence is below the threshold.

    The state changes to a class that has had every vote for `hold` seconds. Times are seconds on
    any steady clock.

    >>> door = SteadyState(StateSettings(hold=2))
    >>> for second, label in enumerate(["shut", "open", "shut", "open", "open", "open"]):
    ...     if door.update(label, 0.9, second):
    ...         print(f"at {second}: {door.state} since {door.since}")
    at 0: shut since 0
    at 5: open since 3
    """

    def __init__(self, settings: StateSettings) -> None:
        self._settings = settings
        self.state: Label = UNSURE
        self._vote: Label = UNSURE
        self.since = self._voted_since = self._doubted_since = 0.0
        self._last: float | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether the last answer did not support the state."""
        return self._vote != self.state

    def update(self, label: Label, confidence: float, now: float) -> bool:
        """Take a frame's answer. Return True if it is the first, or if the state has changed."""
        hold, last, self._last = self._settings.hold, self._last, now
        vote = label if confidence >= self._settings.threshold else UNSURE
        if not self.in_doubt:
            self._doubted_since = now
        if vote != self._vote or last is None:
            self._vote, self._voted_since = vote, now
        if last is not None and not self.in_doubt:
            return False

        is_alone = last is None or now - last > max(LONG_GAP_SECONDS, hold)
        if is_alone or (vote != UNSURE and now - self._voted_since >= JITTER * hold):
            self.state, self.since = vote, self._voted_since
        elif self.state != UNSURE and now - self._doubted_since >= JITTER * DOUBT_FACTOR * hold:
            self.state, self.since = UNSURE, self._doubted_since
        else:
            return False
        return True
