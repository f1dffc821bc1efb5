"""The one place that decides when a stream's model is fitted again. Time is counted in rows."""

from dataclasses import dataclass

from streamda.adaptation.state import ScheduleState


@dataclass(frozen=True)
class ScheduleParameters:
    shortest: int = 16  # rows between two refreshes, and before the first
    longest: int = 512
    new_evidence: float = 0.25  # by this share a scene must grow to be worth a new fit
    after_labels: int = 64  # rows within which a label is used, or as many as there are labels
    settled: float = 0.98  # agreement between two fits in a row
    rest: int = 2048  # rows that a settled scene goes without a fit, once it is as old
    sample: int = 8  # a settled scene learns from one block in so many


class RefreshSchedule:
    def __init__(self, parameters: ScheduleParameters, state: ScheduleState) -> None:
        self._parameters = parameters
        self.rows, self._next, self._changed_at = state.rows, state.next_refresh, state.changed_at
        self._settled, self._passed_over = state.settled, state.passed_over

    @property
    def due(self) -> bool:
        return self.rows >= max(self._next, self._parameters.shortest)

    @property
    def rows_since_change(self) -> int | None:
        """None if the view has never changed."""
        return None if self._changed_at is None else self.rows - self._changed_at

    def needs(self, rows: int) -> bool:
        """Whether the next block, of so many rows, is to be learned from."""
        turn = self._passed_over >= (self._parameters.sample - 1) * rows
        return turn or self.due or not self._settled

    def learned(self, rows: int) -> None:
        self.rows, self._passed_over = self.rows + rows, 0

    def passed_over(self, rows: int) -> None:
        self.rows, self._passed_over = self.rows + rows, self._passed_over + rows

    def labelled(self, held: int) -> None:
        """Labels came with the traffic. The more there are, the less a new one can change."""
        wait = min(max(held, self._parameters.after_labels), self._parameters.longest)
        self._next = min(self._next, self.rows + wait)

    def refreshed(self, agreement: float) -> None:
        """`agreement` is that of the new fit with the one before, or 0 without both."""
        parameters = self._parameters
        wait = int(parameters.new_evidence * self.rows)
        wait = min(max(wait, parameters.shortest), parameters.longest)
        self._settled = agreement > parameters.settled and self.rows >= parameters.rest
        if self._settled:
            wait = parameters.rest
        self._next = self.rows + wait

    def doubted(self) -> None:
        """What serves may no longer be right, so the next block brings a refresh."""
        self._next = min(self._next, self.rows)

    def changed(self, rows_ago: int) -> None:
        self._changed_at = self.rows - rows_ago

    def state(self) -> ScheduleState:
        return ScheduleState(
            self.rows, self._next, self._changed_at, self._settled, self._passed_over
        )
