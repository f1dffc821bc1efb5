"""The one place that decides when a stream's model is fitted again, and which rows its basis needs.

Time is counted in rows.
"""

from dataclasses import dataclass

from streamda.adaptation.state import ScheduleState


@dataclass(frozen=True)
class ScheduleParameters:
    shortest: int = 16  # rows between two refreshes, and before the first
    longest: int = 512
    new_evidence: float = 0.25  # by this share a scene must grow to be worth a new fit
    after_labels: int = 64  # rows within which a label is used, or as many as there are labels
    # Once its view is `rest` rows old, a scene waits until about so many answers would have come
    # out otherwise, going by what the last fit changed. Every `rest` rows it must look familiar.
    rest: int = 2048
    changed_answers: float = 160.0
    least_say: float = 0.25  # a refused fit changes no answer, but the next may pass
    longest_rest: int = 16_384
    # With sampling:
    sparsest: int = 16  # the basis gets about `longest` rows between fits, or one block in so many
    check_every: int = 4  # blocks, of familiar ones, that get every check


class RefreshSchedule:
    def __init__(
        self, parameters: ScheduleParameters, state: ScheduleState, *, sampling: bool
    ) -> None:
        self._parameters, self._sampling = parameters, sampling
        self.rows, self._next, self._changed_at = state.rows, state.next_refresh, state.changed_at
        self._sample, self._passed_over = state.sample, state.passed_over
        self._rest_until = state.rest_until

    @property
    def due(self) -> bool:
        return self.rows >= max(self._next, self._parameters.shortest)

    @property
    def settled(self) -> bool:
        return self._sample > 1

    @property
    def wants_block(self) -> bool:
        return self.due or not self._sampling or self._passed_over + 1 >= self._sample

    @property
    def wants_checks(self) -> bool:
        return self.wants_block or (self._passed_over + 1) % self._parameters.check_every == 0

    @property
    def may_rest(self) -> bool:
        """Whether the refresh that is due is needed only if the rows have changed."""
        return self.settled and self.rows < self._rest_until

    def rested(self) -> None:
        self._next = min(self.rows + self._parameters.rest, self._rest_until)

    @property
    def rows_since_change(self) -> int | None:
        """None if the view has never changed."""
        return None if self._changed_at is None else self.rows - self._changed_at

    def learned(self, rows: int) -> None:
        self.rows, self._passed_over = self.rows + rows, 0

    def passed_over(self, rows: int) -> None:
        self.rows, self._passed_over = self.rows + rows, self._passed_over + 1

    def labelled(self, held: int) -> None:
        """Labels came with the traffic. The more there are, the less a new one can change."""
        wait = min(max(held, self._parameters.after_labels), self._parameters.longest)
        self._next, self._rest_until = min(self._next, self.rows + wait), 0

    def refreshed(self, agreement: float, *influences: float) -> None:
        """Given the new fit's agreement with the one before, or 0, and the say that each got."""
        parameters, age = self._parameters, self.rows - (self._changed_at or 0)
        wait = int(parameters.new_evidence * self.rows)
        wait = min(max(wait, parameters.shortest), parameters.longest)
        self._sample = 1
        if age >= parameters.rest:
            say = max(*influences, parameters.least_say) if agreement else 1.0
            earned = parameters.changed_answers / max(say * (1 - agreement), 1e-9)
            wait = max(wait, int(min(earned, parameters.longest_rest)))
            self._sample = min(wait // parameters.longest, parameters.sparsest)
        self._rest_until = self.rows + wait
        self.rested()

    def doubted(self) -> None:
        """What serves may no longer be right, so the next block brings a refresh."""
        self._next, self._sample = min(self._next, self.rows), 1

    def changed(self, rows_ago: int) -> None:
        self._changed_at = self.rows - rows_ago

    def state(self) -> ScheduleState:
        return ScheduleState(
            self.rows,
            self._next,
            self._changed_at,
            self._sample,
            self._passed_over,
            self._rest_until,
        )
