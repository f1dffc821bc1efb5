"""The daemons' status replies as one report, and each stream's condition in an operator's words."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any, NamedTuple

from streamda.gain import Tally, pooled
from streamda.wire.routing import rank

Record = dict[str, Any]
RECENT_SECONDS = 24 * 3600  # How long a drift alarm keeps a camera above the healthy ones.


def merged(replies: dict[str, Record], unreachable: dict[str, str]) -> Record:
    """`replies` are by endpoint. A stream's record is from the daemon that saw it last."""
    streams: dict[str, Record] = {}
    daemons: dict[str, Record] = {}
    for endpoint, reply in replies.items():
        daemons[endpoint] = reply["daemon"]
        for name, record in reply["streams"].items():
            if name not in streams or _age(record) < _age(streams[name]):
                home_is_down = (
                    unreachable and rank([*replies, *unreachable], name)[0] in unreachable
                )
                away = record.get("stand_in") or home_is_down
                streams[name] = record | {"endpoint": endpoint, "stand_in": bool(away)}
    return {
        "streams": streams,
        "gain": pooled(tallies(streams)).figures(),
        "daemon": next(iter(daemons.values())),
        "daemons": daemons,
        "unreachable": unreachable,
    }


def tallies(streams: dict[str, Record]) -> dict[str, Tally]:
    """Each stream's audit, scaled to its traffic. A daemon of 0.2.0 has none."""
    return {
        name: Tally(**record["audit"]).scaled_to(record["rows_compared"])
        for name, record in streams.items()
        if "audit" in record
    }


def check_release(report: Record) -> None:
    """Raises for a daemon whose status lacks what the commands and the page need."""
    for endpoint, daemon in report["daemons"].items():
        if "sources" not in daemon:
            raise ValueError(f"the daemon at {endpoint} runs streamda 0.1.0: upgrade it first")


def _age(record: Record) -> float:
    return inf if record["last_seen_seconds"] is None else float(record["last_seen_seconds"])


class Condition(NamedTuple):
    name: str
    style: str
    holds: Callable[[Record], Any]


# Worst first. A stream is in the first condition that holds.
TROUBLES = (
    Condition("error", "bold red", lambda r: r["error"]),
    Condition("offline", "red", lambda r: of_camera(r, "problem") == "offline"),
    Condition("unanswered", "red", lambda r: of_camera(r, "problem") == "unanswered"),
    Condition("silent", "red", lambda r: r["last_seen_seconds"] > r["stale_after"]),
    Condition("blind", "red", lambda r: r["feed"] == "blind"),
    Condition("stuck", "red", lambda r: r["feed"] == "stuck"),
    Condition("foreign", "red", lambda r: r["feed"] == "foreign"),
    Condition("moved", "red", lambda r: of_camera(r, "moved")),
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
    for failure in {of_camera(each, "provider_failure") for each in report["streams"].values()}:
        if failure:
            yield f"The backbone of `watch`: {failure}"
    served = (daemon["sources"].values() for daemon in report["daemons"].values())
    if len({frozenset(source["fingerprint"] for source in each) for each in served}) > 1:
        yield "The daemons serve different source models."


def _with_condition(record: Record, report: Record) -> Record:
    facts = report["daemons"][record["endpoint"]] | record
    condition = next(each for each in CONDITIONS if each.holds(facts))
    return record | {"condition": condition}


def of_camera(record: Record, field: str) -> Any:
    """A field of the report that `watch` gives of the stream's camera, if it gives one."""
    return (record.get("camera") or {}).get(field)


def _is_recent(age: float | None) -> bool:
    return age is not None and age < RECENT_SECONDS


def _urgency(record: Record) -> tuple[float, ...]:
    rank, health = min(CONDITIONS.index(record["condition"]), len(TROUBLES)), record["health"]
    return rank, health is None, health or 0, -record["drift_score"]
