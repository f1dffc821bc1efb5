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
        self._parameters, self._quiet_share = parameters, 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def update(self, rows: Matrix, *, thorough: bool = True) -> Mask:
        """Take a block, and say which of its rows may be kept.

        Unless `thorough`, only repeats and wild rows are looked for.
        """
        # A block in which the feed recovers begins with rows from before that.
        was_foreign = self.feed == "foreign"
        usable = self._repeats.update(rows)
        if thorough and usable.any() and not self._repeats.stuck:
            self._still.update(rows if usable.all() else rows[usable])
        if thorough:  # the columns of one picture say little of the extractor
            self._foreign.update(rows, usable & (not self.still))
        kept = float(np.exp(-len(rows) / self._parameters.quiet_rows))
        self._quiet_share = kept * self._quiet_share + (1 - kept) * self.still
        return usable & (self.feed != "foreign" and not was_foreign)

    @property
    def still(self) -> bool:
        """Whether the latest rows only repeat earlier ones, exactly or apart from noise."""
        return self._repeats.stuck or self._still.state.still

    @property
    def quiet(self) -> bool:
        """Whether so many recent rows were `still` that a fit without labels would be misled."""
        return self.still or self._quiet_share > self._parameters.still_share / 2

    @property
    def copies(self) -> float:
        """The chance that two recent rows show the same object, apart from noise."""
        return self._still.state.copies

    @property
    def feed(self) -> Feed:
        return self._diagnosis()[0]

    @property
    def trouble(self) -> str | None:
        """Why the feed is not "ok", for an operator."""
        return self._diagnosis()[1]

    def _diagnosis(self) -> tuple[Feed, str | None]:
        foreign, still = self._foreign, self._still.state
        if foreign.rescaled:  # first, since rows that have shrunk look like one picture too
            return "foreign", _FOREIGN + foreign.rescaled
        if self._repeats.stuck:
            return "stuck", (
                "the feed is stuck: it repeats earlier rows exactly, without a camera's noise; "
                "has the picture frozen?"
            )
        if self._repeats.far:
            return "foreign", _FOREIGN + "they are out of all range"
        if still.blind:
            return "blind", (
                "the camera is blind: every row shows the same thing, and nothing that the source "
                "has; is the lens covered, or the view dark?"
            )
        if foreign.unrelated:
            return "foreign", _FOREIGN + (
                "their columns do not match; are they in another order, rotated, or from another "
                "extractor?"
            )
        return "ok", None

    def state(self) -> FeedState:
        parts = self._repeats.state(), self._still.state, self._foreign.state()
        return FeedState(*parts, self._quiet_share)

    def restore(self, state: FeedState) -> None:
        self._repeats.restore(state.repeats)
        self._still.state, self._quiet_share = state.still, state.quiet_share
        self._foreign.restore(state.foreign)
