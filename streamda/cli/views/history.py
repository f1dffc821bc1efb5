"""A stream's history, laid out for a terminal. Times are local."""

from collections import Counter
from itertools import groupby

from rich.console import RenderableType
from rich.table import Column

from streamda.cli.views.output import figure, moment, plain, table
from streamda.client.reports import Record

HOURS_SHOWN, EVENTS_SHOWN, CLASSES_SHOWN = 6, 20, 3


def view_history(history: Record) -> list[RenderableType]:
    """The latest hours, each day, and the latest events. `status ID --json` has all of them."""
    hours, parts = history["hours"], list[RenderableType]()
    if hours:
        figures = (Column(name, justify="right") for name in ("rows", "changed", "health"))
        periods = table(Column("period"), *figures, Column("answers", overflow="fold"))
        for hour in reversed(hours[-HOURS_SHOWN:]):
            periods.add_row(*map(plain, (moment(hour["time"]), *_summary([hour]))))
        days = [(day, list(x)) for day, x in groupby(hours, lambda x: moment(x["time"])[:10])]
        for day, its_hours in reversed(days if len(hours) > HOURS_SHOWN else []):
            periods.add_row(*map(plain, (f"{day} all day", *_summary(its_hours))))
        parts += "", periods
    if history["events"]:
        version, why = Column("version", justify="right"), "why (newest first)"
        events = table(Column("time"), version, Column("event"), Column(why, overflow="fold"))
        for event in reversed(history["events"][-EVENTS_SHOWN:]):
            reason = event["reason"] + (f" (key {event['key']})" if event["key"] else "")
            cells = moment(event["time"]), event["version"], event["kind"], reason
            events.add_row(*map(plain, cells))
        parts += "", events
    return parts


def _summary(hours: list[Record]) -> tuple[str, ...]:
    answers: Counter[str] = sum((Counter(hour["answers"]) for hour in hours), Counter())
    shares = (f"{x} {n / answers.total():.0%}" for x, n in answers.most_common(CLASSES_SHOWN))
    rows = sum(hour["rows"] for hour in hours)
    changed, health = figure(_mean(hours, "changed"), ".0%"), figure(_mean(hours, "health"))
    return f"{rows:,}", changed, health, ", ".join(shares)


def _mean(hours: list[Record], field: str) -> float | None:
    known = [(hour[field], hour["rows"]) for hour in hours if hour[field] is not None]
    return sum(x * n for x, n in known) / sum(n for _, n in known) if known else None
