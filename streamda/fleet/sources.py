"""Finds the source that a refit or a rollout is for, on daemons that all answer."""

from collections.abc import Collection

from streamda.client.client import Client
from streamda.client.reports import Record, check_release


def whole_fleet(client: Client) -> Record:
    """The status, for work that must not miss a daemon."""
    check_release(report := client.status())
    for endpoint, reason in report["unreachable"].items():
        raise TimeoutError(f"nothing was done, since {endpoint} does not answer ({reason})")
    return report


def plans_of(report: Record, source: str) -> dict[str, Record]:
    """What each daemon that serves this source says of it, by endpoint."""
    daemons = report["daemons"].items()
    return {at: each["sources"][source] for at, each in daemons if source in each["sources"]}


def source_names(report: Record) -> list[str]:
    return sorted({name for daemon in report["daemons"].values() for name in daemon["sources"]})


def one_source(served: Collection[str], named: Collection[str]) -> str:
    """The one source that is `named`, or the only one that is served."""
    if len(names := set(named or served)) != 1 or not names.issubset(served):
        choices = ", ".join(sorted(served)) or "the daemons share no name"
        raise ValueError(f"name one source, and only its streams, with --source: {choices}")
    return names.pop()
