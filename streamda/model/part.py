"""The common way in which the adapter's small parts are saved."""

from copy import copy

from streamda.arrays import State


class Part:
    """Its public attributes are its state.

    A part replaces an array rather than write into it, so a snapshot need not copy any.
    """

    def state(self) -> State:
        return _detached({name: value for name, value in vars(self).items() if name[0] != "_"})

    def restore(self, state: State) -> None:
        vars(self).update(_detached(state))


def _detached(state: State) -> State:
    return {name: copy(v) if isinstance(v, list) else v for name, v in state.items()}
