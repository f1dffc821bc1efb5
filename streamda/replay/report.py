"""A replay as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from streamda.replay.plots import timeline
from streamda.replay.recordings import Replay
from streamda.replay.summary import StreamSummary, Summary, decimals, percent, points, printable


def write_report(path: Path, replays: Sequence[Replay], summary: Summary, setup: str) -> None:
    page = Template(files("streamda.replay").joinpath("report.html").read_text(encoding="utf-8"))
    sections = (
        _section(number, replay, stream)
        for number, (replay, stream) in enumerate(zip(replays, summary.streams, strict=True), 1)
    )
    html = page.substitute(
        setup=escape(printable(setup)),
        headlines=_headlines(summary),
        overview=_overview(summary.streams),
        streams="\n".join(sections),
    )
    path.write_text(html, encoding="utf-8")


def _headlines(summary: Summary) -> str:
    streams = summary.streams
    figures = [("Streams", f"{len(streams):,}", "")]
    if gains := [stream.gain for stream in streams if stream.gain is not None]:
        figures += [
            ("Frozen accuracy", percent(summary.frozen_accuracy), ""),
            ("Adapted accuracy", percent(summary.adapted_accuracy), ""),
            ("Mean gain", points(summary.gain), _tone(summary.gain)),
            ("Worst stream", points(min(gains)), _tone(min(gains))),
        ]
    figures.append(("Drift alarms", f"{sum(stream.drift_events for stream in streams):,}", ""))
    return "".join(
        f'<div><dt>{name}</dt><dd class="{tone}">{value}</dd></div>'
        for name, value, tone in figures
    )


def _overview(streams: list[StreamSummary]) -> str:
    gains = [0.0, *(stream.gain or 0.0 for stream in streams)]
    lowest, span = min(gains), max(max(gains) - min(gains), 0.05)
    lines = []
    for number, stream in enumerate(streams, 1):
        gain, tone = stream.gain or 0.0, _tone(stream.gain)
        bar = f"margin-left:{(min(gain, 0) - lowest) / span:.1%};width:{abs(gain) / span:.1%}"
        lines.append(
            f'<tr><th class="text"><a href="#stream-{number}">{escape(stream.name)}</a></th>'
            f"<td>{stream.rows:,}</td><td>{percent(stream.frozen_accuracy)}</td>"
            f"<td>{percent(stream.adapted_accuracy)}</td>"
            f'<td class="{tone}">{points(stream.gain)}</td>'
            f'<td class="bar {tone}"><div style="{bar}"></div></td>'
            f"<td>{percent(stream.agreement)}</td><td>{stream.dims}</td>"
            f"<td>{decimals(stream.tdas)}</td><td>{stream.drift_events}</td>"
            f'<td class="text">{stream.serving}</td></tr>'
        )
    return _table(
        '<th class="text">Stream</th><th>Rows</th><th>Frozen</th><th>Adapted</th><th>Gain</th>'
        "<th></th><th>Agreement</th><th>d</th><th>TDAS</th><th>Drift alarms</th>"
        '<th class="text">Serving</th>',
        lines,
    )


def _section(number: int, replay: Replay, stream: StreamSummary) -> str:
    facts = [f"The {stream.serving} model serves at the end ({stream.reason})"]
    if stream.held_back:
        facts.append(f"Refresh held back: {stream.held_back}")
    if stream.labelled_rows:
        facts.append(
            f"With all classes counted alike: {percent(stream.frozen_balanced_accuracy)} frozen, "
            f"{percent(stream.adapted_balanced_accuracy)} adapted"
        )
    facts += [note[0].upper() + note[1:] for note in stream.notes]
    decisions = _table(
        '<th>Row</th><th>Model</th><th class="text">Decision</th><th class="text">Reason</th>',
        [
            f"<tr><td>{decision.row:,}</td><td>{decision.version}</td>"
            f'<td class="text">{decision.kind}</td>'
            f'<td class="text">{escape(decision.reason)}</td></tr>'
            for decision in stream.decisions
        ],
    )
    return (
        f'<section id="stream-{number}"><h2>{escape(stream.name)}</h2>\n'
        f"<p>{escape('. '.join(facts))}.</p>\n<figure>{timeline(replay)}</figure>\n"
        f"<details><summary>Decisions and their reasons ({len(stream.decisions):,})</summary>"
        f"{decisions}</details></section>"
    )


def _table(heading: str, lines: list[str]) -> str:
    body = "\n".join(lines)
    return f"<table><thead><tr>{heading}</tr></thead><tbody>\n{body}\n</tbody></table>"


def _tone(gain: float | None) -> str:
    shown = round(gain or 0.0, 3)
    return "better" if shown > 0 else "worse" if shown < 0 else ""
