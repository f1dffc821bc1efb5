"""Finds the source that a refit or a rollout is for.

The source None means each daemon's only one. Its name comes from the file that the daemon was
started with, so it may differ from one daemon to the next.
"""

from collections.abc import Collection

from streamda.client.reports import Record


def plans_of(report: Record, source: str | None) -> dict[str, Record]:
    """Return the source's present and previous models on each daemon, by endpoint."""
    return {
        endpoint: plan
        for endpoint, daemon in report["daemons"].items()
        for name, plan in daemon["sources"].items()
        if source in (None, name)
    }


def streams_of(report: Record, source: str | None) -> dict[str, Record]:
    return {name: x for name, x in report["streams"].items() if source in (None, x["source"])}


def source_choices(report: Record) -> list[str]:
    """Return the sources' names, or none if they share a name or a model and so count as one."""
    served = [each for daemon in report["daemons"].values() for each in daemon["sources"].items()]
    marks = ({name, plan["fingerprint"], plan["previous"] or name} for name, plan in served)
    return [] if set.intersection(*marks) else sorted(dict(served))


def one_source(report: Record, named: Collection[str]) -> str | None:
    """Return the one source in `named`, which may be empty if there is no choice of sources."""
    served = {name for daemon in report["daemons"].values() for name in daemon["sources"]}
    choices = source_choices(report)
    if not served.issuperset(named) or (choices and len(named) != 1):
        names = ", ".join(sorted(served))
        raise ValueError(f"name one source, and only its streams, with --source: {names}")
    return min(named) if choices else None


def chosen_source(report: Record, named: str | None, camera: str | None = None) -> str | None:
    """Return the source of this camera, or the one that is named, or else the first of several."""
    choices = source_choices(report)
    named = report["streams"][camera]["source"] if camera else named
    return named if named in choices else min(choices, default=None)
