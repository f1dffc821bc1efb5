"""A status report and a stream's history, laid out for a terminal. Times are local."""

from collections import Counter
from itertools import groupby
from math import degrees

import msgspec
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from streamda.cli.views.output import figure, moment, plain, table
from streamda.client.reports import Record, of_camera, warnings, worst_first
from streamda.gain import in_points
from streamda.wire.cameras import CameraReport

WIDE = 110  # From this many columns on, the fleet's table has room for every figure.
_STAND_IN = (
    "this daemon answers in place of the stream's home, and lacks the labels, the freeze and the "
    "model that the stream has there"
)
HOURS_SHOWN, EVENTS_SHOWN, CLASSES_SHOWN = 6, 20, 3


def view(
    report: Record, stream: str | None, width: int, height: int | None = None
) -> RenderableType:
    """The fleet, or one stream. With a `height`, the least urgent lines are left out to fit."""
    streams = worst_first(report)
    alarms = [plain(line, "red") for line in warnings(report)]
    if height is not None:
        height -= sum(len(line) // width + 1 for line in alarms)
    if stream is not None:
        return Group(*alarms, _stream(stream, streams[stream]), *_history(report["history"]))
    footer = f"Tuning: {report['daemon']['tuning']}"
    if providers := {of_camera(x, "provider") for x in streams.values()} - {None}:
        footer += f". Backbones run on {', '.join(sorted(providers))}"
    pooled = report["gain"] | {"observe_only": any(x["observe_only"] for x in streams.values())}
    gain = [plain(f"Fleet: {gain_in_words(pooled)}")] if pooled["audit_labels"] else []
    fleet = _fleet(streams, width, height and height - len(gain))
    return Group(*alarms, fleet, *gain, plain(footer, "dim"))


def gain_in_words(figures: Record) -> str:
    verb = "would have gained" if figures["observe_only"] else "gained"
    return f"adapting {verb} {in_points(figures)}, by {figures['audit_labels']:,} audit label(s)"


def _fleet(streams: dict[str, Record], width: int, height: int | None) -> RenderableType:
    if not streams:
        return Text("No streams yet. One appears with its first rows.")
    names = list(streams)
    counts = Counter(streams[name]["condition"].name for name in names)
    summary = f"{len(names):,} stream{'s' * (len(names) > 1)}: "
    summary += ", ".join(f"{count:,} {name}" for name, count in counts.items())

    shown = names if height is None else names[: max(height - 6, 1)]
    if len(shown) < len(names):
        summary += f" (the worst {len(shown)} shown)"
    hidden = _hidden_columns(streams, width)
    rows = [{k: v for k, v in _cells(streams[name]).items() if k not in hidden} for name in shown]
    # Only the name may be folded, so it gets the room that the figures leave.
    widths = {head: max(len(head), *(len(row[head]) for row in rows)) for head in rows[0]}
    room = max(width - sum(widths.values()) - 2 * len(widths), 8)
    fleet = table(Column("stream", max_width=room, overflow="fold", no_wrap=height is not None))
    for head in widths:
        fleet.add_column(head, justify="left" if head in ("state", "serving") else "right")
    for name, row in zip(shown, rows, strict=True):
        state = Text(row.pop("state"), streams[name]["condition"].style)
        fleet.add_row(plain(name), state, *map(plain, row.values()))
    return Group(Text(summary, "bold"), fleet)


def _cells(record: Record) -> dict[str, str]:
    return {
        "state": record["condition"].name,
        "health": figure(record["health"]),
        "serving": f"{record['serving']} v{record['version']}",
        "gain": in_points(record, unit="") if record.get("audit_labels") else "-",
        "drift": figure(record["drift_score"]),
        "alarms": _count(record["drift_events"]),
        "TDAS": figure(record["tdas"]),
        "d": str(record["dims"]),
        "agree": figure(record["agreement"], ".0%"),
        "accuracy": figure(record["accuracy"], ".0%"),
        "skipped": _count(record["rows_skipped"]),
        "rows": _count(record["rows"] + record["rows_skipped"]),
        "seen": _age(record["last_seen_seconds"]),
        "source": _source(record),
    }


def _hidden_columns(streams: dict[str, Record], width: int) -> set[str]:
    """The gain, once it is known, takes the room of several lesser figures."""
    details = {"TDAS", "d", "agree", "skipped"}
    hidden = set() if width >= WIDE else {*details, "accuracy"}
    if any(record.get("audit_labels") for record in streams.values()):
        hidden |= details if width >= WIDE else {"drift", "alarms"}
    else:
        hidden.add("gain")
    one_source = len({record["fingerprint"] for record in streams.values()}) == 1
    return hidden | {"source"} if one_source else hidden


def _stream(name: str, record: Record) -> RenderableType:
    state = record["condition"]
    facts = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    advice = {"Since": record["since"] and moment(record["since"]), "Advice": record["advice"]}
    for heading, text in (advice | _camera_facts(record) | _facts(record)).items():
        if text:
            facts.add_row(heading, plain(text, "red" if heading == "Error" else ""))
    title = Text.assemble(plain(name, "bold"), "  ", (state.name, state.style))
    return Group(title, facts)


def _camera_facts(record: Record) -> dict[str, str | None]:
    """What `watch` has reported of the stream's camera."""
    camera = msgspec.convert(record.get("camera") or {}, CameraReport)
    facts = {"Backbone": camera.provider and f"runs on {camera.provider}"}
    if move := camera.moved:
        facts["Moved"] = f"at {moment(move.since)} {move}"
        facts["Before"], facts["After"] = move.before, move.after
    return facts


def _facts(r: Record) -> dict[str, str | None]:
    """Return the text under each heading, or None where there is nothing to say."""
    labelled, measured = r["accuracy"] is not None, r["tdas"] is not None
    last_alarm = f" (the last {_age(age)} ago)" if (age := r["drift_age_seconds"]) else ""
    aside = f" ({count:,} set aside)" if (count := r.get("labels_set_aside")) else ""
    if count := r.get("labels_unembedded"):
        aside += f" ({count:,} more lack a vector of this backbone)"
    verdicts = f"; {r['promotions']:,} promoted, {r['refusals']:,} refused"
    return {
        "Error": r["error"],
        "Stand-in": _STAND_IN if r["stand_in"] else None,
        "Source": _source(r),
        "Serving": f"the {r['serving']} model, version {r['version']}: {r['reason']}",
        "Held back": r["held_back"],
        "Frozen": "nothing is learned until `streamda stream resume`" if r["frozen"] else None,
        "Feed": f"{r['feed']}; last seen {_age(r['last_seen_seconds'])} ago by {r['endpoint']}",
        "Health": None if r["health"] is None else _health(r),
        "Rows": (
            f"{r['rows_answered']:,} answered, {r['rows_learned']:,} learned, "
            f"{r['rows_sampled_out']:,} sampled out, "
            f"{r['rows_ignored']:,} ignored, {r['rows_skipped']:,} skipped"
        ),
        "Subspace": (
            f"{r['dims']} dimensions, refreshes {r['refreshes']:,}; the eigengap rule certifies "
            f"{r['max_dims']} at a deviation bound of {figure(r['bound'], '.3g')}"
        ),
        "Guard": (
            f"adaptation counts for {r['influence']:.0%}, fell back {r['fallbacks']:,} times, "
            f"agrees with the source model on {figure(r['agreement'], '.0%')} of rows"
        ),
        "Distance": _distance(r) if measured else None,
        "Drift": (
            f"score {r['drift_score']:.2f} (alarm at 1), alarms {r['drift_events']:,}{last_alarm}, "
            f"class mix shift {r['mix_shift']:.2f}"
        ),
        "Labels": f"{r['labels']:,} held{aside}, {r['to_review']:,} rows wait for one",
        "Accuracy": _accuracy(r) if labelled else None,
        "Gain": _gain(r),
        "Tuning": r["tuning"] + (verdicts if r["promotions"] or r["refusals"] else ""),
    }


def _gain(r: Record) -> str | None:
    if r.get("audit_labels"):
        return gain_in_words(r)
    return "not measured yet; run `streamda review --audit`" if r.get("to_audit") else None


def _health(r: Record) -> str:
    shares = ", ".join(f"{name} {share:.0%}" for name, share in r["class_shares"].items())
    answers = f"; confidence {r['confidence']:.0%}; answers {shares}" if shares else ""
    return f"{r['health']:.2f}{answers}"


def _source(r: Record) -> str:
    return f"{r['source']} {r['fingerprint'][:6]}"


def _distance(r: Record) -> str:
    angle = figure(r["angle"] and degrees(r["angle"]), ".0f")
    tdas = f"TDAS {r['tdas']:.2f} ({figure(r['tdas_unaligned'])} unaligned)"
    return f"{tdas}, HΔH {figure(r['hdh'], '.0%')}, angle {angle}°"


def _accuracy(r: Record) -> str:
    interval = f"{figure(r['accuracy_low'], '.0%')} to {figure(r['accuracy_high'], '.0%')}"
    source = figure(r["frozen_accuracy"], ".1%")
    other = f"the source model {source}"
    if r["observe_only"]:
        other = f"the adapted model would have {figure(r.get('adapted_accuracy'), '.1%')}"
    return f"{r['accuracy']:.1%} ({interval}) on rows drawn at random; {other}"


def _count(value: int) -> str:
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 10 * size:
            return f"{value / size:.0f}{unit}"
    return f"{value:,}"


def _age(seconds: float | None) -> str:
    for size, unit in ((86_400, "d"), (3_600, "h"), (60, "m")):
        if seconds and seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return "-" if seconds is None else f"{seconds:.0f}s"


def _history(history: Record) -> list[RenderableType]:
    """The latest hours, each day, and the latest events. `status ID --json` has all of them."""
    hours, parts = history["hours"], list[RenderableType]()
    if hours:
        figures = (Column(name, justify="right") for name in ("rows", "changed", "health"))
        periods = table(Column("period"), *figures, Column("answers", overflow="fold"))
        for hour in reversed(hours[-HOURS_SHOWN:]):
            periods.add_row(*map(plain, (moment(hour["time"]), *_period([hour]))))
        days = [(day, list(x)) for day, x in groupby(hours, lambda x: moment(x["time"])[:10])]
        for day, its_hours in reversed(days if len(hours) > HOURS_SHOWN else []):
            periods.add_row(*map(plain, (f"{day} all day", *_period(its_hours))))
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


def _period(hours: list[Record]) -> tuple[str, ...]:
    answers: Counter[str] = sum((Counter(hour["answers"]) for hour in hours), Counter())
    shares = (f"{x} {n / answers.total():.0%}" for x, n in answers.most_common(CLASSES_SHOWN))
    rows = sum(hour["rows"] for hour in hours)
    changed, health = figure(_mean(hours, "changed"), ".0%"), figure(_mean(hours, "health"))
    return f"{rows:,}", changed, health, ", ".join(shares)


def _mean(hours: list[Record], field: str) -> float | None:
    known = [(hour[field], hour["rows"]) for hour in hours if hour[field] is not None]
    return sum(x * n for x, n in known) / sum(n for _, n in known) if known else None
