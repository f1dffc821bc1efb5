"""Whether the daemons of one client serve the same source models."""

import logging
from collections import defaultdict
from collections.abc import Collection

from streamda.wire.messages import Refusal

log = logging.getLogger("streamda.client")


class Sources:
    """The fingerprints of what each daemon serves and has served.

    A fleet changes its model one daemon after another, so two models belong together once some
    daemon has served both. Daemons without such a tie would give one vector unrelated answers.
    """

    def __init__(self) -> None:
        self._said: dict[str, dict[str, list[str]]] = {}
        self._current: dict[str, list[str]] = {}
        # By a source's name, or None for a daemon as a whole; and then by endpoint.
        self._ever: dict[str | None, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self.conflict: str | None = None

    def update(self, endpoint: str, sources: dict[str, list[str]] | None) -> None:
        """Take a daemon's `hello`, in which each source's present model comes last.

        Sources are also compared by name, but only between daemons that serve several.
        """
        if sources is None or sources == self._said.get(endpoint):
            return
        self._said[endpoint] = sources
        current = self._current[endpoint] = sorted(models[-1] for models in sources.values())
        for name, models in sources.items():
            for group in (None, name) if len(sources) > 1 else (None,):
                self._ever[group][endpoint].update(models)
        served = "; ".join(f"{name} has {', '.join(each)}" for name, each in self._current.items())
        message = f"the daemons serve different source models ({served})"
        tied = all(_are_tied(group.values()) for group in self._ever.values())
        self.conflict = None if tied else message
        if any(each != current for each in self._current.values()):
            log.warning("%s%s", message, ", as during a rollout" if tied else "")

    def check(self) -> None:
        if self.conflict:
            advice = "serve the same model file from each, or list only the daemons of one model"
            raise Refusal("different_models", f"{self.conflict}: {advice}")


def _are_tied(histories: Collection[set[str]]) -> bool:
    tied = next(iter(histories))
    for _ in histories:  # a tie may run through every other daemon
        tied = tied.union(*(each for each in histories if each & tied))
    return all(each <= tied for each in histories)
