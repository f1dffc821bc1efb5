"""Whether the daemons of one client serve the same source model."""

import logging

from streamda.wire.messages import Refusal

log = logging.getLogger("streamda.client")


class Sources:
    """The fingerprints of what each daemon serves and has served.

    A fleet changes its model one daemon after another, so two models belong together once some
    daemon has served both. Daemons without such a tie would give one vector unrelated answers.
    """

    def __init__(self) -> None:
        self._current: dict[str, list[str]] = {}
        self._ever: dict[str, set[str]] = {}
        self._conflict: str | None = None

    def update(self, endpoint: str, sources: list[str], replaced: list[str]) -> None:
        self._current[endpoint] = sources
        tied = self._ever[endpoint] = {*self._ever.get(endpoint, ()), *sources, *replaced}
        for _ in self._ever:  # a tie may run through every other daemon
            tied = tied.union(*(ever for ever in self._ever.values() if ever & tied))
        served = "; ".join(f"{name} has {', '.join(each)}" for name, each in self._current.items())
        message = f"the daemons serve different source models ({served})"
        self._conflict = None if all(ever <= tied for ever in self._ever.values()) else message
        if any(each != sources for each in self._current.values()):
            log.warning("%s%s", message, "" if self._conflict else ", as during a rollout")

    def check(self) -> None:
        if self._conflict:
            advice = "serve the same model file from each, or list only the daemons of one model"
            raise Refusal("different_models", f"{self._conflict}: {advice}")
