"""A status report in an operator's words: each stream's condition, and the fleet worst first."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from streamda.client.reports import Record, check_release

RECENT_SECONDS = 24 * 3600  # How long a drift alarm keeps a camera above the healthy ones.


class Condition(NamedTuple):
    name: str
    style: str
    holds: Callable[[Record], Any]


# Worst first. A stream is in the first condition that holds.
TROUBLES = (
    Condition("error", "bold red", lambda r: r["error"]),
    Condition("silent", "red", lambda r: r["last_seen_seconds"] > r["stale_after"]),
    Condition("blind", "red", lambda r: r["feed"] == "blind"),
    Condition("stuck", "red", lambda r: r["feed"] == "stuck"),
    Condition("foreign", "red", lambda r: r["feed"] == "foreign"),
    Condition("stand-in", "yellow", lambda r: r["stand_in"]),
    Condition("drifting", "yellow", lambda r: r["drift_score"] >= 1),
    Condition("fell back", "yellow", lambda r: r["fallbacks"] and r["serving"] == "source"),
    Condition("changed", "yellow", lambda r: _is_recent(r["drift_age_seconds"])),
)
CONDITIONS = (
    *TROUBLES,
    Condition("frozen", "cyan", lambda r: r["frozen"]),
    Condition("observing", "cyan", lambda r: r["observe_only"]),
    Condition("ok", "green", lambda r: True),
)


def worst_first(report: Record) -> dict[str, Record]:
    """Each stream's record with its `condition`: troubles first, and then by health."""
    check_release(report)
    records = {name: _with_condition(each, report) for name, each in report["streams"].items()}
    order = sorted(records, key=lambda name: (*_urgency(records[name]), name))
    return {name: records[name] for name in order}


def warnings(report: Record) -> Iterator[str]:
    for endpoint, reason in report["unreachable"].items():
        yield f"No answer from {endpoint} ({reason})"
    for endpoint, daemon in report["daemons"].items():
        if daemon["checkpoint_error"]:
            yield f"{endpoint} cannot save its state: {daemon['checkpoint_error']}"
        if pending := sum(source["pending"] for source in daemon["sources"].values()):
            yield f"{endpoint} is rolling out a model, with {pending:,} streams to go."
    served = (daemon["sources"].values() for daemon in report["daemons"].values())
    if len({frozenset(source["fingerprint"] for source in each) for each in served}) > 1:
        yield "The daemons serve different source models."


def _with_condition(record: Record, report: Record) -> Record:
    facts = report["daemons"][record["endpoint"]] | record
    condition = next(each for each in CONDITIONS if each.holds(facts))
    return record | {"condition": condition}


def _is_recent(age: float | None) -> bool:
    return age is not None and age < RECENT_SECONDS


def _urgency(record: Record) -> tuple[float, ...]:
    rank, health = min(CONDITIONS.index(record["condition"]), len(TROUBLES)), record["health"]
    return rank, health is None, health or 0, -record["drift_score"]
