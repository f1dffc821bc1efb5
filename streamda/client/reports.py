"""The daemons' status replies as one report, and each stream's condition in an operator's words."""

import time
from collections.abc import Callable, Iterator
from math import inf
from shlex import quote
from typing import Any, NamedTuple

from msgspec import convert

from streamda.gain import CameraAudit, pooled
from streamda.wire.routing import rank

Record = dict[str, Any]
RECENT_SECONDS = 24 * 3600  # How long a drift alarm keeps a camera above the healthy ones.
TOO_OLD = "is older than 0.3.0: upgrade it first"


def merged(replies: dict[str, Record], unreachable: dict[str, str]) -> Record:
    """Join the replies, given by endpoint. A stream's record is from where it was seen last.

    In a fleet that is half upgraded, the old daemons count as unreachable.
    """
    if current := {at: reply for at, reply in replies.items() if _is_current(reply)}:
        old = dict.fromkeys(replies.keys() - current, f"it {TOO_OLD}")
        replies, unreachable = current, unreachable | old
    streams: dict[str, Record] = {}
    daemons = {endpoint: reply["daemon"] for endpoint, reply in replies.items()}
    for endpoint, reply in replies.items():
        for name, record in reply["streams"].items():
            age = streams[name]["last_seen_seconds"] if name in streams else inf
            if record["last_seen_seconds"] < age:
                home = rank([*replies, *unreachable], name)[0] if unreachable else None
                stand_in = record.get("stand_in") or home in unreachable
                streams[name] = record | {"endpoint": endpoint, "stand_in": stand_in}
    return {
        "streams": streams,
        "gain": pooled(audits(streams)).figures(),
        "daemon": next(iter(daemons.values())),
        "daemons": daemons,
        "unreachable": unreachable,
    }


def of_current_daemons(report: Record) -> Record:
    """Return the report, or raise ValueError if it is from daemons of an earlier release."""
    if not _is_current(report):
        raise ValueError(f"the daemon at {', '.join(report['daemons'])} {TOO_OLD}")
    return report


def _is_current(report: Record) -> bool:
    """Whether the daemon runs 0.3.0 or later. An old one may report a newer package's version."""
    return "label_classes" in report["daemon"]


def audits(streams: dict[str, Record]) -> dict[str, CameraAudit]:
    return {name: convert(each.get("audit", {}), CameraAudit) for name, each in streams.items()}


class Condition(NamedTuple):
    name: str
    style: str
    holds: Callable[[Record], Any]
    began: str = ""  # the kind of event with which it begins, if that is not its own name


# Worst first. A stream is in the first condition that holds.
TROUBLES = (
    Condition("error", "bold red", lambda r: r["error"]),
    Condition("offline", "red", lambda r: of_camera(r, "problem") == "offline", "problem"),
    Condition("unanswered", "red", lambda r: of_camera(r, "problem") == "unanswered", "problem"),
    Condition("silent", "red", lambda r: r["last_seen_seconds"] > r["stale_after"], "seen"),
    Condition("blind", "red", lambda r: r["feed"] == "blind", "feed"),
    Condition("stuck", "red", lambda r: r["feed"] == "stuck", "feed"),
    Condition("foreign", "red", lambda r: r["feed"] == "foreign", "feed"),
    Condition("moved", "red", lambda r: of_camera(r, "moved"), "move"),
    Condition("stand-in", "yellow", lambda r: r["stand_in"]),
    Condition("audit loss", "yellow", lambda r: r["audit_loss"], "fallback"),
    Condition("drifting", "yellow", lambda r: r["drift_score"] >= 1),
    Condition(
        "fell back", "yellow", lambda r: r["fallbacks"] and r["serving"] == "source", "fallback"
    ),
    Condition("changed", "yellow", lambda r: _is_recent(r["drift_age_seconds"]), "alarm"),
)
CONDITIONS = (
    *TROUBLES,
    Condition("frozen", "cyan", lambda r: r["frozen"]),
    Condition("observing", "cyan", lambda r: r["observe_only"]),
    Condition("ok", "green", lambda r: True),
)
ADVICE = {
    "error": "Learning has failed, so the source model answers. Reset the stream.",
    "offline": "It gives no usable pictures: {cause}. Check the camera and its settings.",
    "unanswered": "Its frames get no answers: {cause}. Check the daemon.",
    "silent": "It has sent nothing. Check the camera, and the program that sends for it.",
    "blind": "It sees nothing. Check the lens and the light; labels will not help.",
    "stuck": "It sends the very same picture over and over. Restart the camera.",
    "foreign": "The model does not know such vectors. Check the sender's extractor.",
    "moved": "Its regions are off. Turn the camera back, or let the regions follow with "
    "`streamda watch cameras.toml --realign {name}`.",
    "stand-in": "Another daemon answers for it, without its labels. Start its own daemon again.",
    "audit loss": "Its audit showed that adapting did harm. Check those labels, or resume it.",
    "drifting": "Its scene is changing right now. Look at the camera if that is unexpected.",
    "fell back": "Adapting did not help, so the source model serves. Review some frames.",
    "changed": "Its scene has changed. Look at the camera, and review some new frames.",
    "frozen": "It learns nothing, and keeps new labels for later. Resume it to go on.",
    "observing": "It learns, but the source model serves. Turn off observe_only to use it.",
}


def worst_first(report: Record) -> dict[str, Record]:
    """Return each stream's record with its `condition`, `since` and `advice`, troubles first."""
    records = {name: _with_condition(name, x, report) for name, x in report["streams"].items()}
    order = sorted(records, key=lambda name: (*_urgency(records[name]), name))
    return {name: records[name] for name in order}


def warnings(report: Record) -> Iterator[str]:
    for endpoint, reason in report["unreachable"].items():
        yield f"No answer from {endpoint} ({reason}), so nothing is known of the cameras it holds."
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


def _with_condition(name: str, record: Record, report: Record) -> Record:
    facts = report["daemons"][record["endpoint"]] | record
    condition = next(each for each in CONDITIONS if each.holds(facts))
    ages = {"seen": record["last_seen_seconds"], "alarm": record["drift_age_seconds"]}
    times = {
        **record["event_times"],
        **{event: round(time.time() - age) for event, age in ages.items() if age is not None},
        "problem": of_camera(record, "since"),
        "move": (of_camera(record, "moved") or {}).get("since"),
    }
    cause = (of_camera(record, "cause") or "the cause is not known").rstrip(".")
    advice = ADVICE.get(condition.name, "").format(name=quote(name), cause=cause)
    since = times.get(condition.began or condition.name)
    return record | {"condition": condition, "since": since, "advice": advice}


def of_camera(record: Record, field: str) -> Any:
    """Return a field of what `watch` has reported of the stream's camera, or None."""
    return (record["camera"] or {}).get(field)


def _is_recent(age: float | None) -> bool:
    return age is not None and age < RECENT_SECONDS


def _urgency(record: Record) -> tuple[float, ...]:
    rank, health = min(CONDITIONS.index(record["condition"]), len(TROUBLES)), record["health"]
    return rank, health is None, health or 0, -record["drift_score"]
