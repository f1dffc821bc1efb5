"""Turns a region's answers, which flicker, into a state that holds."""

from typing import NamedTuple

from streamda.inputs import Label
from streamda.pictures.cameras_file import StateSettings

UNSURE = "unsure"
DOUBT_FACTOR = 2  # A state that no answer supports for this many times `hold` becomes unsure.
AGAINST_FACTOR = 3  # A vote against a change counts this many times as much as one for it.
LONG_GAP_SECONDS = 5  # After such a gap, the next frame may be as long in coming, so one decides.
JITTER = 0.9  # Frames that are meant to be a second apart may come a little sooner.


class _Evidence(NamedTuple):
    since: float
    seconds: float


class SteadyState:
    """Each answer votes for its class, or for `unsure` if its confidence is below the threshold.

    The state changes to a class that has had the votes for `hold` seconds. A stray vote sets the
    count back, but does not restart it, or a long `hold` might never end. Times are seconds on any
    steady clock.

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
        self.since = 0.0
        self._evidence: dict[Label | None, _Evidence] = {}  # by vote; None is any but the state
        self._last: float | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether recent answers speak against the state."""
        return bool(self._evidence)

    def update(self, label: Label, confidence: float, now: float) -> bool:
        """Take a frame's answer. Return True if it is the first, or if the state has changed."""
        hold, last, self._last = self._settings.hold, self._last, now
        vote = label if confidence >= self._settings.threshold else UNSURE
        supported: set[Label | None] = set()
        if vote != self.state or last is None:
            supported = {vote} if self.state == UNSURE else {vote, None}
        self._weigh(supported, now, 0 if last is None else now - last)
        if not supported:
            return False

        own, doubt = self._evidence[vote], self._evidence.get(None)
        is_alone = last is None or now - last > max(LONG_GAP_SECONDS, hold)
        if is_alone or (vote != UNSURE and own.seconds >= JITTER * hold):
            self.state, self.since = vote, own.since
        elif doubt and doubt.seconds >= JITTER * DOUBT_FACTOR * hold:
            self.state, self.since = UNSURE, doubt.since
        else:
            return False
        self._evidence.pop(self.state, None)
        self._evidence.pop(None, None)
        return True

    def _weigh(self, supported: set[Label | None], now: float, elapsed: float) -> None:
        """Add the time since the last frame to the evidence that this one supports."""
        for key, (since, seconds) in list(self._evidence.items()):
            seconds += elapsed if key in supported else -AGAINST_FACTOR * elapsed
            self._evidence[key] = _Evidence(since, seconds)
            if seconds <= 0 and key not in supported:
                del self._evidence[key]
        for key in supported:
            self._evidence.setdefault(key, _Evidence(now, 0))
