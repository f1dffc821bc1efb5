"""Which model each stream of a source should be on. Models are given by their fingerprints.

A plan is saved before any stream follows it, so a rollout goes on after a crash.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace


class Plan(Struct, frozen=True):
    name: str
    file: str  # the model that `serve` was last given, by which a new file is told from a restart
    model: str
    held: tuple[str, ...]  # the models that its streams may have checkpoints of
    history: tuple[str, ...]  # every model that it has had, for clients that compare daemons
    previous: str | None = None
    exceptions: dict[str, str] = {}  # streams that went first, or went back alone
    served: bool = True

    @property
    def needed(self) -> set[str]:
        return {self.model, *self.exceptions.values()}

    def rolled_out(self, model: str, streams: Sequence[str] | None = None) -> "Plan":
        """Going back is a rollout of an earlier model. Doing either twice changes nothing more."""
        plan = replace(
            self,
            held=tuple(dict.fromkeys([*self.held, model])),
            history=tuple(dict.fromkeys([*self.history, model])),
        )
        if streams is not None:
            wanted = self.exceptions | dict.fromkeys(streams, model)
            return replace(plan, exceptions={n: m for n, m in wanted.items() if m != self.model})
        if model != self.model:
            plan = replace(plan, previous=None if model == self.previous else self.model)
        return replace(plan, model=model, exceptions={})


def plans_for(
    files: dict[str, str], stored: list[Plan], akin: Callable[[Plan, str], bool]
) -> list[Plan]:
    """The plans after a start with these models, by name.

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
        if file != plan.file:
            plan = plan.rolled_out(file)
        plans.append(replace(plan, name=name, file=file, served=True))
    return plans + [replace(plan, served=False) for plan in left]
