"""Says which rows are usable, and what is wrong with a feed."""

from typing import Literal

import numpy as np

from streamda.arrays import Mask, Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.feed.foreign import ForeignCheck
from streamda.monitoring.feed.parameters import FeedParameters
from streamda.monitoring.feed.repeats import RepeatCheck
from streamda.monitoring.feed.still import StillCheck
from streamda.monitoring.state import FeedState

Feed = Literal["ok", "stuck", "blind", "foreign"]

_FOREIGN = "the vectors are far from the source's: "


class FeedChecks:
    """The checks that one stream's standardised rows pass before anything learns from them."""

    def __init__(self, source: SourceModel, parameters: FeedParameters = FeedParameters()) -> None:
        self._repeats = RepeatCheck(source.width, parameters)
        self._still = StillCheck(source, parameters)
        self._foreign = ForeignCheck(source, parameters)

    @np.errstate(over="ignore", invalid="ignore")
    def update(self, rows: Matrix, *, thorough: bool = True) -> Mask:
        """Take a block, and say which of its rows may be learned from.

        Unless `thorough`, only repeats and wild rows are looked for.
        """
        # A block in which the feed recovers begins with rows from before that.
        mixed = self.feed != "ok" and not self._repeats.stuck
        usable = self._repeats.update(rows)
        if thorough and usable.any():
            self._still.update(rows if usable.all() else rows[usable])
        if thorough:
            self._foreign.update(rows, usable)
        return usable & (self.feed == "ok" and not mixed)

    @property
    def copies(self) -> float:
        """The chance that two recent rows show the same object, apart from noise."""
        return self._still.copies

    @property
    def feed(self) -> Feed:
        return self._diagnosis()[0]

    @property
    def trouble(self) -> str | None:
        """Why the feed is not "ok", for an operator."""
        return self._diagnosis()[1]

    def _diagnosis(self) -> tuple[Feed, str | None]:
        foreign, still = self._foreign, self._still
        if foreign.rescaled:  # first, since rows that have shrunk look like one picture too
            return "foreign", _FOREIGN + foreign.rescaled
        if self._repeats.stuck:
            return "stuck", "the feed is stuck: it only repeats earlier rows"
        if self._repeats.far:
            return "foreign", _FOREIGN + "they are out of all range"
        if still.blind or (still.still and foreign.unrelated):
            return "blind", (
                "the camera is blind: every row shows the same thing, and nothing that the source "
                "has; is the lens covered, or the view dark?"
            )
        if still.still:
            return "stuck", (
                "the feed is stuck: every row shows the same picture, apart from noise; has the "
                "camera frozen, or is its lens covered?"
            )
        if foreign.unrelated:
            return "foreign", _FOREIGN + (
                "their columns do not match; are they in another order, rotated, or from another "
                "extractor?"
            )
        return "ok", None

    def state(self) -> FeedState:
        return FeedState(self._repeats.state(), self._still.state(), self._foreign.state())

    def restore(self, state: FeedState) -> None:
        self._repeats.restore(state.repeats)
        self._still.restore(state.still)
        self._foreign.restore(state.foreign)
