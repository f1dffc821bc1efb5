"""A status report and a stream's history, as lines for a terminal. Times are local."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

import msgspec
from rich.text import Text

from streamda.cli.views.output import console, figure, moment, plain, table
from streamda.client.reports import Record, warnings, worst_first
from streamda.gain import in_points
from streamda.wire.cameras import CameraReport

WIDE = 110  # From this many columns on, the fleet's table has room for every figure.
HISTORY_LINES, CLASSES_SHOWN = 20, 3


def view(report: Record, stream: str | None) -> Text:
    """Describe the fleet or one stream. What is most urgent comes first, for a short screen."""
    if "error" in report:
        return plain(report["error"], "red")
    lines = _fleet(report) if stream is None else _stream(report, stream)
    return Text("\n").join([*(plain(line, "red") for line in warnings(report)), *lines])


def gain_in_words(figures: Record) -> str:
    verb = "would have gained" if figures["observe_only"] else "gained"
    return f"adapting {verb} {in_points(figures)}, by {figures['audit_labels']:,} audit label(s)"


def _fleet(report: Record) -> Iterator[Text]:
    if not (streams := worst_first(report)):
        yield plain("No streams yet. One appears with its first rows.")
        return
    conditions = [record["condition"] for record in streams.values()]
    counts = (f"{count:,} {each.name}" for each, count in Counter(conditions).items())
    yield plain(f"{len(streams):,} stream{'s' * (len(streams) > 1)}: {', '.join(counts)}", "bold")
    pooled = report["gain"] | {"observe_only": any(x["observe_only"] for x in streams.values())}
    if pooled["audit_labels"]:
        yield plain(f"Fleet: {gain_in_words(pooled)}")

    hidden = {"alarms", "TDAS", "agree", "accuracy"} if console.width < WIDE else set()
    if not pooled["audit_labels"]:
        hidden.add("gain")
    if len({record["fingerprint"] for record in streams.values()}) == 1:
        hidden.add("source")
    rows = [_cells(name, record) for name, record in streams.items()]
    lines = table([{key: row[key] for key in row if key not in hidden} for row in rows])
    yield from map(plain, lines, ["bold", "", *(each.style for each in conditions)])
    yield plain(f"Tuning: {report['daemon']['tuning']}", "dim")


def _cells(name: str, record: Record) -> dict[str, str]:
    return {
        "stream": name,
        "state": record["condition"].name,
        "health": figure(record["health"]),
        "serving": f"{record['serving']} v{record['version']}",
        "gain": in_points(record, unit="") if record["audit_labels"] else "-",
        "drift": figure(record["drift_score"]),
        "alarms": f"{record['drift_events']:,}",
        "TDAS": figure(record["tdas"]),
        "agree": figure(record["agreement"], ".0%"),
        "accuracy": figure(record["accuracy"], ".0%"),
        "seen": _ago(record["last_seen_seconds"]),
        "source": f"{record['source']} {record['fingerprint'][:6]}",
    }


def _stream(report: Record, name: str) -> Iterator[Text]:
    record, history = worst_first(report)[name], report["history"]
    yield plain(f"{name}  {record['condition'].name}", f"bold {record['condition'].style}")
    yield from (plain(f"{heading:<9} {text}") for heading, text in _facts(record) if text)
    for describe, entries in (_hour, history["hours"]), (_event, history["events"]):
        latest = reversed(entries[-HISTORY_LINES:])
        yield from map(plain, ["", *table(list(map(describe, latest)))])


def _facts(r: Record) -> Iterator[tuple[str, str | None]]:
    """Yield each heading of a stream's record, with its text or None."""
    camera = msgspec.convert(r.get("camera") or {}, CameraReport)
    yield "Since", r["since"] and moment(r["since"])
    yield "Advice", r["advice"]
    yield "Error", r["error"]
    yield "Backbone", camera.provider and f"runs on {camera.provider}"
    if move := camera.moved:
        yield "Moved", f"at {moment(move.since)} {move}"
        yield "Before", move.before
        yield "After", move.after
    yield "Source", f"{r['source']} {r['fingerprint'][:6]}"
    yield "Serving", f"the {r['serving']} model, version {r['version']}: {r['reason']}"
    yield "Held back", r["held_back"]
    yield "Frozen", r["frozen"] and "nothing is learned until `streamda stream resume`"
    daemon = f"the stand-in {r['endpoint']}" if r["stand_in"] else r["endpoint"]
    yield "Feed", f"{r['feed']}; last seen {_ago(r['last_seen_seconds'])} by {daemon}"
    yield "Health", f"{figure(r['health'])}; confidence {figure(r['confidence'], '.0%')}"
    yield "Rows", f"{r['rows_answered']:,} answered, {r['rows_skipped']:,} not learned from"
    yield "Drift", f"{r['drift_score']:.2f} (alarm at 1), TDAS {figure(r['tdas'])}"
    aside = f"{r['labels_set_aside']:,} set aside, {r['labels_unembedded']:,} without a vector"
    yield "Labels", f"{r['labels']:,} held ({aside}); {r['to_review']:,} rows wait for one"
    if r["accuracy"] is not None:
        interval = f"{r['accuracy_low']:.0%} to {r['accuracy_high']:.0%}"
        source = f"the source model has {r['frozen_accuracy']:.1%}"
        yield "Accuracy", f"{r['accuracy']:.1%} ({interval}) on rows drawn at random; {source}"
    if r["audit_labels"]:
        yield "Gain", gain_in_words(r)
    elif r["to_audit"]:
        yield "Gain", "not measured yet; run `streamda review --audit`"
    yield "Tuning", r["tuning"]


def _ago(seconds: float | None) -> str:
    return "-" if seconds is None else f"{timedelta(seconds=round(seconds))} ago"


def _hour(hour: Record) -> dict[str, str]:
    answers = Counter[str](hour["answers"])
    shares = (f"{x} {n / answers.total():.0%}" for x, n in answers.most_common(CLASSES_SHOWN))
    return {
        "hour": moment(hour["time"]),
        "rows": f"{hour['rows']:,}",
        "changed": figure(hour["changed"], ".0%"),
        "health": figure(hour["health"]),
        "answers": ", ".join(shares),
    }


def _event(event: Record) -> dict[str, str]:
    return {
        "time": moment(event["time"]),
        "version": event["version"],
        "event": event["kind"],
        "why (newest first)": event["reason"] + (f" (key {event['key']})" if event["key"] else ""),
    }
