"""Says which rows are usable, and what is wrong with a feed."""

from typing import Literal

import numpy as np
from msgspec import Struct

from streamda.arrays import Mask, Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.feed.foreign import ForeignState, check_foreign
from streamda.monitoring.feed.repeats import SIGNATURE, RepeatsState, check_repeats
from streamda.monitoring.feed.still import SKETCH, StillState, check_still

Feed = Literal["ok", "stuck", "blind", "foreign"]

QUIET_ROWS = 256  # the time constant, in rows, of the moving average `quiet_share`
_FOREIGN = "the vectors are far from the source's: "


class FeedState(Struct):
    """Arrays are replaced and never written to, so a snapshot shares them."""

    repeats: RepeatsState
    still: StillState
    foreign: ForeignState
    quiet_share: float = 0.0  # the share of recent rows that came while the feed was still or stuck


class FeedChecks:
    """The checks that one stream's standardised rows pass before anything learns from them."""

    def __init__(self, source: SourceModel) -> None:
        self._source = source
        self.state = FeedState(
            RepeatsState(np.zeros((0, SIGNATURE))),
            StillState(False, False, 0.0, np.zeros((0, SKETCH), np.float32)),
            ForeignState(None, False, np.zeros((0, source.width), np.float16)),
        )

    @np.errstate(over="ignore", invalid="ignore")
    def update(self, rows: Matrix, *, thorough: bool = True) -> Mask:
        """Take a block, and say which of its rows may be kept.

        Unless `thorough`, only repeats and wild rows are looked for.
        """
        state, source = self.state, self._source
        # A block in which the feed recovers begins with rows from before that.
        was_foreign = self.feed == "foreign"
        state.repeats, usable = check_repeats(state.repeats, rows)
        if thorough and usable.any() and not state.repeats.stuck:
            kept = rows if usable.all() else rows[usable]
            state.still = check_still(state.still, kept, source)
        if thorough:
            varied = usable & (not self.still)  # one picture's columns say little of the extractor
            state.foreign = check_foreign(state.foreign, rows, varied, source)
        weight = float(np.exp(-len(rows) / QUIET_ROWS))
        state.quiet_share = weight * state.quiet_share + (1 - weight) * self.still
        return usable & (self.feed != "foreign" and not was_foreign)

    @property
    def still(self) -> bool:
        """Whether the latest rows only repeat earlier ones, exactly or apart from noise."""
        return self.state.repeats.stuck or self.state.still.still

    @property
    def quiet(self) -> bool:
        """Whether over a quarter of recent rows were `still`, too many to fit a model to."""
        return self.still or self.state.quiet_share > 1 / 4

    @property
    def copies(self) -> float:
        """The chance that two recent rows show the same object, apart from noise."""
        return self.state.still.copies

    @property
    def feed(self) -> Feed:
        return self._diagnosis()[0]

    @property
    def trouble(self) -> str | None:
        """Why the feed is not "ok", for an operator."""
        return self._diagnosis()[1]

    def _diagnosis(self) -> tuple[Feed, str | None]:
        state = self.state
        if state.foreign.rescaled:  # first, since rows that have shrunk look like one picture too
            return "foreign", _FOREIGN + state.foreign.rescaled
        if state.repeats.stuck:
            return "stuck", (
                "the feed is stuck: it repeats earlier rows exactly, without a camera's noise; "
                "has the picture frozen?"
            )
        if state.repeats.far:
            return "foreign", _FOREIGN + "their values are far too large"
        if state.still.blind:
            return "blind", (
                "the camera is blind: every row shows the same thing, and nothing that the source "
                "has; is the lens covered, or the view dark?"
            )
        if state.foreign.unrelated:
            return "foreign", _FOREIGN + (
                "their columns do not match; are they in another order, rotated, or from another "
                "extractor?"
            )
        return "ok", None
