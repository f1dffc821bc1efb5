"""Which model each stream of a source should be on. Models are given by their fingerprints.

A plan is saved before any stream follows it, so a rollout goes on after a crash.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from streamda.records.classes import Changes

STARTS_REMEMBERED = 8


class Plan(Struct, frozen=True):
    """The model that one source serves, its exceptions, and the models that came before."""

    name: str
    file: str  # the model that `serve` was last given, by which a new file is told from a restart
    model: str
    held: tuple[str, ...]  # the models that its streams may have checkpoints of
    history: tuple[str, ...]  # every model that it has had, for clients that compare daemons
    previous: str | None = None
    exceptions: dict[str, str] = {}  # streams that went first, or went back alone
    served: bool = True
    decided: tuple[str, ...] = ()  # models given to `rollout` since `file` last changed
    before_starts: tuple["Plan", ...] = ()  # as it was before each start that changed its model
    class_changes: Changes = ()

    @property
    def needed(self) -> set[str]:
        return {self.model, *self.exceptions.values()}

    @property
    def restorable(self) -> set[str]:
        """The models that would be served or gone back to, if the last two starts were undone."""
        plans = self.before_starts[-2:]
        return {model for each in plans for model in (*each.needed, each.previous) if model}

    def rolled_out(self, model: str, streams: Sequence[str] | None = None) -> "Plan":
        """Return the plan that puts these streams, or all, on this model."""
        plan = replace(
            self,
            held=tuple(dict.fromkeys([*self.held, model])),
            history=tuple(dict.fromkeys([*self.history, model])),
        )
        if streams is not None:
            wanted = self.exceptions | dict.fromkeys(streams, model)
            return replace(plan, exceptions={n: m for n, m in wanted.items() if m != self.model})
        if model != self.model:
            plan = replace(plan, previous=self.model)
        return replace(plan, model=model, exceptions={})

    def commanded(self, model: str, streams: Sequence[str] | None, *, is_file: bool) -> "Plan":
        """Return the plan after `streamda rollout`, which no later restart may overrule.

        A rollout without a file goes back to an earlier model, and cannot itself be undone.
        """
        plan = replace(self.rolled_out(model, streams), before_starts=())
        if is_file:
            return replace(plan, decided=tuple(dict.fromkeys([*self.decided, model])))
        return replace(plan, previous=None) if plan.model == self.previous else plan

    def started_with(self, file: str) -> "Plan":
        """Return the plan after the daemon starts with this model file.

        A new file is rolled out. A file of an earlier start restores the plan as it was then.
        """
        if file == self.file:
            return self
        for place, before in enumerate(self.before_starts):
            if before.file == file:
                earlier = self.before_starts[:place]
                undone = replace(before, held=self.held, history=self.history)
                return replace(undone, before_starts=earlier, class_changes=self.class_changes)
        if file in (self.model, *self.decided):
            return replace(self, file=file, decided=())
        earlier = (*self.before_starts, replace(self, before_starts=()))[-STARTS_REMEMBERED:]
        return replace(self.rolled_out(file), file=file, decided=(), before_starts=earlier)


def plans_for(
    files: dict[str, str], stored: list[Plan], akin: Callable[[Plan, str], bool]
) -> list[Plan]:
    """Return the plans after a start with these models, which are given by name.

    A source is known again by its model, or else by its name. If just one has gone and one has
    come, the new one takes its place, provided it is the only one or `akin` to the old.
    """
    left, known = list(stored), {}
    tests: tuple[Callable[[Plan, str], bool], ...] = (
        lambda plan, name: files[name] in (plan.file, *plan.held),
        lambda plan, name: plan.name == name,
    )
    for test in tests:
        for name in files:
            if name not in known and (found := [plan for plan in left if test(plan, name)]):
                known[name] = left.pop(left.index(found[0]))
    come, gone = [name for name in files if name not in known], [x for x in left if x.served]
    if len(come) == len(gone) == 1 and (len(files) == 1 or akin(gone[0], come[0])):
        known[come[0]] = left.pop(left.index(gone[0]))

    plans = []
    for name, file in files.items():
        plan = known.get(name) or Plan(name, file, file, (file,), (file,))
        plans.append(replace(plan.started_with(file), name=name, served=True))
    return plans + [replace(plan, served=False) for plan in left]
