"""A status report and a stream's history, as lines for a terminal. Times are local."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from math import degrees

import msgspec
from rich.text import Text

from streamda.cli.views.output import figure, folded, moment, plain, table
from streamda.client.reports import Record, of_camera, warnings, worst_first
from streamda.gain import in_points
from streamda.wire.cameras import CameraReport

# The fleet's table gives up these columns, in this order, until it fits the terminal.
SPARE = "d", "agree", "TDAS", "skipped", "accuracy", "alarms", "rows", "drift", "serving"
HOURS_SHOWN, EVENTS_SHOWN, CLASSES_SHOWN = 6, 20, 3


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

    hidden = set() if pooled["audit_labels"] else {"gain"}
    if len({record["fingerprint"] for record in streams.values()}) == 1:
        hidden.add("source")
    rows = [_cells(name, record) for name, record in streams.items()]
    lines = table([{key: row[key] for key in row if key not in hidden} for row in rows], SPARE)
    yield from map(plain, lines, ["bold", "", *(each.style for each in conditions)])
    yield plain(f"Tuning: {report['daemon']['tuning']}", "dim")
    if providers := {of_camera(record, "provider") for record in streams.values()} - {None}:
        yield plain(f"Backbones run on {', '.join(sorted(providers))}", "dim")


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
        "d": str(record["dims"]),
        "agree": figure(record["agreement"], ".0%"),
        "accuracy": figure(record["accuracy"], ".0%"),
        "skipped": f"{record['rows_skipped']:,}",
        "rows": f"{record['rows'] + record['rows_skipped']:,}",
        "source": f"{record['source']} {record['fingerprint'][:6]}",
        "seen": _age(record["last_seen_seconds"]),
    }


def _stream(report: Record, name: str) -> Iterator[Text]:
    record, history = worst_first(report)[name], report["history"]
    yield plain(f"{name}  {record['condition'].name}", f"bold {record['condition'].style}")
    for heading, text in _facts(record):
        yield from map(plain, folded(f"{heading:<9} ", text) if text else ())
    hours, events = history["hours"][::-1], history["events"][::-1]
    periods = [_period(moment(hour["time"]), [hour]) for hour in hours[:HOURS_SHOWN]]
    if len(hours) > HOURS_SHOWN:
        days = groupby(hours, lambda hour: moment(hour["time"])[:10])
        periods += [_period(f"{day} all day", list(its_hours)) for day, its_hours in days]
    for rows in filter(None, (periods, list(map(_event, events[:EVENTS_SHOWN])))):
        yield from map(plain, ["", *table(rows)])


def _facts(r: Record) -> Iterator[tuple[str, str | None]]:
    """Yield each heading of a stream's record, with its text or None."""
    camera = msgspec.convert(r["camera"] or {}, CameraReport)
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
    if r["stand_in"]:
        yield "Stand-in", "this daemon is not the stream's home, and lacks its labels and model"
    yield "Feed", f"{r['feed']}; last seen {_age(r['last_seen_seconds'])} ago by {r['endpoint']}"
    yield "Health", f"{figure(r['health'])}; confidence {figure(r['confidence'], '.0%')}"
    yield "Answers", ", ".join(f"{name} {share:.0%}" for name, share in r["class_shares"].items())
    fates = "answered", "learned", "sampled_out", "ignored", "skipped"
    yield "Rows", ", ".join(f"{r[f'rows_{x}']:,} {x.replace('_', ' ')}" for x in fates)
    yield "Subspace", f"{r['dims']} dimensions; the eigengap rule permits {r['max_dims']}"
    agreement = f"{figure(r['agreement'], '.0%')} of answers agree with the source model"
    yield "Guard", f"the adapted model has {r['influence']:.0%} of the weight; {agreement}"
    if r["tdas"] is not None:
        angle = figure(r["angle"] and degrees(r["angle"]), ".0f")
        yield "Distance", f"TDAS {r['tdas']:.2f}, HΔH {figure(r['hdh'], '.0%')}, angle {angle}°"
    last = f", the last {_age(age)} ago" if (age := r["drift_age_seconds"]) else ""
    yield "Drift", f"{r['drift_score']:.2f} (alarm at 1); {r['drift_events']:,} alarm(s){last}"
    aside = f", {count:,} set aside" if (count := r["labels_set_aside"]) else ""
    if count := r["labels_unembedded"]:
        aside += f", {count:,} more lack a vector of this backbone"
    yield "Labels", f"{r['labels']:,} held{aside}; {r['to_review']:,} rows wait for one"
    if r["accuracy"] is not None:
        interval = f"{r['accuracy_low']:.0%} to {r['accuracy_high']:.0%}"
        other = f"the source model has {r['frozen_accuracy']:.1%}"
        if r["observe_only"]:
            other = f"the adapted model would have {figure(r['adapted_accuracy'], '.1%')}"
        yield "Accuracy", f"{r['accuracy']:.1%} ({interval}) on rows drawn at random; {other}"
    if r["audit_labels"]:
        yield "Gain", gain_in_words(r)
    elif r["to_audit"]:
        yield "Gain", "not measured yet; run `streamda review --audit`"
    yield "Tuning", r["tuning"]


def _age(seconds: float | None) -> str:
    for size, unit in (86_400, "d"), (3_600, "h"), (60, "m"):
        if seconds and seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return "-" if seconds is None else f"{seconds:.0f}s"


def _period(title: str, hours: list[Record]) -> dict[str, str]:
    def mean(field: str) -> float | None:
        known = [(x[field], x["rows"]) for x in hours if x[field] is not None and x["rows"]]
        return sum(x * rows for x, rows in known) / sum(x[1] for x in known) if known else None

    answers = sum((Counter(hour["answers"]) for hour in hours), Counter[str]())
    shares = (f"{x} {n / answers.total():.0%}" for x, n in answers.most_common(CLASSES_SHOWN))
    return {
        "period": title,
        "rows": f"{sum(hour['rows'] for hour in hours):,}",
        "changed": figure(mean("changed"), ".0%"),
        "health": figure(mean("health")),
        "answers": ", ".join(shares),
    }


def _event(event: Record) -> dict[str, str]:
    return {
        "time": moment(event["time"]),
        "version": event["version"],
        "event": event["kind"],
        "why (newest first)": event["reason"] + (f" (key {event['key']})" if event["key"] else ""),
    }
