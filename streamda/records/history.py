"""A camera's history: a summary of each hour, and every event with its time and reason."""

from collections import Counter
from collections.abc import Callable, Collection
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from streamda.inputs import Label

DAYS = 35  # of hours in which the camera sent rows
MOST_HOURS = 4096  # entries; an hour has one for each start of a daemon that served in it
MOST_EVENTS = 1024  # of each kind, so that a flapping feed cannot push out an operator's decisions
MOST_CLASSES = 64  # that an hour names
HOUR = 3600


class Hour(Struct, array_like=True, tag=0):
    """What one run of one daemon saw in an hour. The entries of several runs add up."""

    start: int  # a Unix time
    writer: str
    rows: int = 0
    answers: tuple[tuple[Label, int], ...] = ()
    compared: int = 0  # rows whose answer was compared with the source model's
    changed: int = 0  # those of them on which the two differed
    rated: int = 0  # rows at which the health was known
    health: float = 0.0  # its sum over those rows
    refreshes: int = 0


class Event(Struct, frozen=True, array_like=True, tag=1):
    time: float
    kind: str
    reason: str
    version: int  # of the model that served afterwards
    key: str | None = None


HistoryEntry = Hour | Event
Naming = Callable[[Label], Label]  # gives a class its present name


def merged(entries: Collection[HistoryEntry]) -> list[HistoryEntry]:
    """Merge any copies of a history, and cut it to its bounds. An hour's largest entry wins."""
    by_size = sorted((x for x in entries if isinstance(x, Hour)), key=_size)
    latest = {(each.start, each.writer): each for each in by_size}
    hours = [latest[key] for key in sorted(latest)[-MOST_HOURS:]]
    # Hours are counted, not dated, so a clock that jumps ahead once cannot erase the history.
    kept = set(sorted({each.start for each in hours})[-24 * DAYS :])
    by_kind = sorted({x for x in entries if isinstance(x, Event)}, key=lambda x: (x.kind, x.time))
    events = [
        event
        for _, of_kind in groupby(by_kind, attrgetter("kind"))
        for event in list(of_kind)[-MOST_EVENTS:]
    ]
    events.sort(key=lambda event: (event.time, repr(event)))
    return [*(each for each in hours if each.start in kept), *events]


def _size(hour: Hour) -> tuple[int, int, int, str]:
    return hour.rows, hour.compared, hour.refreshes, repr(hour)


def summarise(entries: Collection[HistoryEntry], present: Naming = str) -> dict[str, Any]:
    """Return the history as the wire carries it, oldest first, with each class's `present` name."""
    history = merged(entries)
    hours = groupby((x for x in history if isinstance(x, Hour)), attrgetter("start"))
    return {
        "hours": [_summed(start, list(parts), present) for start, parts in hours],
        "events": [asdict(each) for each in history if isinstance(each, Event)],
    }


def _summed(start: int, parts: list[Hour], present: Naming) -> dict[str, Any]:
    answers: Counter[str] = Counter()
    for name, count in (answer for part in parts for answer in part.answers):
        answers[str(present(name))] += count
    compared, rated = sum(each.compared for each in parts), sum(each.rated for each in parts)
    return {
        "time": start,
        "rows": sum(each.rows for each in parts),
        "answers": dict(answers.most_common()),
        "changed": sum(each.changed for each in parts) / compared if compared else None,
        "health": sum(each.health for each in parts) / rated if rated else None,
        "refreshes": sum(each.refreshes for each in parts),
    }
