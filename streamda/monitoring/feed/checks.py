"""Says which rows are usable, and what is wrong with a feed."""

from dataclasses import dataclass
from typing import Literal

from streamda.arrays import Mask, Matrix
from streamda.model.source import SourceModel
from streamda.monitoring.feed.foreign import ForeignCheck, ForeignParameters
from streamda.monitoring.feed.repeats import RepeatCheck, RepeatParameters
from streamda.monitoring.state import FeedState

Feed = Literal["ok", "stuck", "foreign"]


@dataclass(frozen=True)
class FeedParameters:
    repeats: RepeatParameters = RepeatParameters()
    foreign: ForeignParameters = ForeignParameters()


class FeedChecks:
    """The checks that one stream's standardised rows pass before anything learns from them."""

    def __init__(self, source: SourceModel, parameters: FeedParameters = FeedParameters()) -> None:
        self._repeats = RepeatCheck(source.width, parameters.repeats)
        self._foreign = ForeignCheck(source, parameters.foreign)

    def admit(self, rows: Matrix) -> Mask:
        """Which rows of a block are neither repeats nor wild."""
        return self._repeats.update(rows)

    def update(self, rows: Matrix, scene_rows: int) -> None:
        """Take the admitted rows, which follow `scene_rows` others of the same scene."""
        self._foreign.update(rows, scene_rows)

    @property
    def feed(self) -> Feed:
        return "stuck" if self._repeats.stuck else "foreign" if self.trouble else "ok"

    @property
    def trouble(self) -> str | None:
        """Why the feed is not "ok", for an operator."""
        if self._repeats.stuck:
            return "the feed is stuck: it only repeats earlier rows"
        why = "they are out of all range" if self._repeats.far else self._foreign.why
        return why and f"the rows are far from the source, as another extractor's would be: {why}"

    def state(self) -> FeedState:
        return FeedState(self._repeats.state(), self._foreign.state())

    def restore(self, state: FeedState) -> None:
        self._repeats.restore(state.repeats)
        self._foreign.restore(state.foreign)
