"""Decides when a stream's model is fitted again, and which rows its basis needs."""

import numpy as np
from msgspec import Struct

from streamda.adaptation.memory.memory import Memory
from streamda.arrays import Matrix, Vector
from streamda.model.scores import average

SHORTEST, LONGEST = 8, 512  # distinct rows between two refreshes, until the scene has settled
GROWTH = 0.4  # A scene must grow by this share to be worth a new fit.
PATIENCE = 64  # the rows that may pass before a label that was sent with its row is used
# A scene settles after REST rows. Its next fit then waits until it would change about
# CHANGED_ANSWERS answers, judging by the last fit. Every REST rows, the rows must look familiar.
REST, CHANGED_ANSWERS, LONGEST_REST = 2048, 160, 16_384
SPARSEST = 16  # A settled basis learns from at least one block in this many.
CHECK_EVERY = 4  # While rows look familiar, one block in this many gets every check.
MOVE, SPREAD = 0.02, 1.5  # how far familiar rows' mean may move, and their variance may scale


class Moments(Struct, frozen=True):
    mean: Vector
    variance: float

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, rows: Matrix) -> "Moments":
        mean = average(rows)
        return cls(mean, float(np.vdot(rows, rows) / len(rows) - mean @ mean))


class Schedule(Struct):
    """Time is counted in the scene's distinct rows, except where a field says otherwise."""

    rows: int = 0
    rows_with_copies: int = 0
    next_refresh: int = SHORTEST
    last_refresh: int = 0
    deadline: int | None = None  # The next refresh comes by this count of `rows_with_copies`.
    changed_at: int | None = None  # the count of rows at which the scene last changed
    sample: int = 1  # The basis learns from one block in this many.
    passed_over: int = 0  # the blocks since the last one that the basis learned from
    rest_until: int = 0  # Until this count, a refresh is put off if the rows are familiar.
    fitted: Moments | None = None  # the moments of the rows of the last fit

    @property
    def due(self) -> bool:
        overdue = self.deadline is not None and self.rows_with_copies >= self.deadline
        return overdue or self.rows >= self.next_refresh

    @property
    def settled(self) -> bool:
        return self.sample > 1

    @property
    def wants_block(self) -> bool:
        return self.passed_over + 1 >= self.sample

    def wants_checks(self, rows: Matrix) -> bool:
        in_turn = self.wants_block or (self.passed_over + 1) % CHECK_EVERY == 0
        return in_turn or not self.is_familiar(rows)

    @np.errstate(over="ignore", invalid="ignore")
    def is_familiar(self, rows: Matrix) -> bool:
        """Return whether the rows resemble those of the last fit, in both view and class mix."""
        if self.fitted is None or not len(rows):
            return False
        now, then = Moments.of(rows), self.fitted
        move, chance = now.mean - then.mean, 3 / len(rows)
        is_near = float(move @ move) < (MOVE + chance) * then.variance
        return is_near and then.variance / SPREAD < now.variance < then.variance * SPREAD

    def count(self, distinct: int, rows: int, *, passed_over: bool = False) -> None:
        self.rows += distinct
        self.rows_with_copies += rows
        self.passed_over = self.passed_over + 1 if passed_over else 0

    def puts_off(self, memory: Memory) -> bool:
        """Postpone the refresh that is due if the rows look familiar. Returns True if it did."""
        resting = self.settled and self.deadline is None and self.rows < self.rest_until
        if waits := resting and self.is_familiar(memory.window().values):
            self.next_refresh = min(self.rows + REST, self.rest_until)
        return waits

    def refreshed(self, rows: Matrix, changed: float) -> None:
        """Plan the next refresh after a fit to `rows`, which changed a share of their answers."""
        wait, self.sample = min(max(int(GROWTH * self.rows), SHORTEST), LONGEST), 1
        if self.rows - (self.changed_at or 0) >= REST:
            wait = max(wait, int(min(CHANGED_ANSWERS / max(changed, 1e-9), LONGEST_REST)))
            self.sample = min(wait // LONGEST, SPARSEST)
        self.rest_until, self.next_refresh = self.rows + wait, self.rows + min(wait, REST)
        self.fitted, self.deadline, self.last_refresh = Moments.of(rows), None, self.rows

    def labelled(self, held: int) -> None:
        """Plan a refresh for a label sent with its row. With more labels `held`, wait longer."""
        deadline = self.rows_with_copies + min(max(held, PATIENCE), LONGEST)
        self.deadline = deadline if self.deadline is None else min(self.deadline, deadline)

    def objected(self) -> None:
        """Bring the refresh forward, since more answers have changed than the guard expected."""
        self.next_refresh, self.sample = min(self.next_refresh, self.last_refresh + PATIENCE), 1

    def doubted(self) -> None:
        """Refresh at the next block, since the served model may no longer be right."""
        self.deadline, self.sample = 0, 1
