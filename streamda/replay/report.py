"""A replay as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from streamda.replay.plots import timeline
from streamda.replay.recordings import Replay
from streamda.replay.summary import (
    StreamSummary,
    Summary,
    cells,
    class_cells,
    percent,
    points,
    recall_lines,
    refit_lines,
    review_lines,
)

_BEFORE_GAIN = "rows", "health", "confidence", "commonest answer", "source", "adapted"
_AFTER_GAIN = "agree", "TDAS", "alarms", "serving"
_TEXT_COLUMNS = {"stream", "class", "commonest answer", "serving", "decision", "reason"}


def write_report(path: Path, replays: Sequence[Replay], summary: Summary, setup: str) -> None:
    page = Template(files("streamda.replay").joinpath("report.html").read_text(encoding="utf-8"))
    pairs = zip(replays, summary.streams, strict=True)
    worst_first = sorted(pairs, key=lambda pair: (pair[1].health is None, pair[1].health or 0))
    sections = (_section(number, *pair) for number, pair in enumerate(worst_first, 1))
    html = page.substitute(
        setup=escape(setup),
        headlines=_headlines(summary),
        overview=_overview([stream for _, stream in worst_first]),
        tables="".join(_card(*of(summary)) for of in (recall_lines, review_lines, refit_lines)),
        streams="\n".join(sections),
    )
    path.write_text(html, encoding="utf-8")


def _headlines(summary: Summary) -> str:
    streams = summary.streams
    figures = [("Streams", f"{len(streams):,}", "")]
    if worst := summary.least_accurate:
        smallest = min(stream.gain for stream in streams if stream.gain is not None)
        figures += [
            ("Source model", percent(summary.frozen_accuracy), ""),
            ("Adapted", percent(summary.adapted_accuracy), ""),
            ("Mean gain", points(summary.gain), _tone(summary.gain)),
            ("Smallest gain", points(smallest), _tone(smallest)),
            (f"Least accurate: {escape(worst.name)}", percent(worst.adapted_accuracy), ""),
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
        gain, tone, shown = stream.gain or 0.0, _tone(stream.gain), _escaped(cells(stream))
        bar = f"margin-left:{(min(gain, 0) - lowest) / span:.1%};width:{abs(gain) / span:.1%}"
        line = {"stream": f'<a href="#stream-{number}">{escape(stream.name)}</a>'}
        line |= {heading: shown[heading] for heading in _BEFORE_GAIN}
        line["gain"] = f'<span class="{tone}">{shown["gain"]}</span>'
        line[""] = f'<div class="bar"><div class="{tone}" style="{bar}"></div></div>'
        lines.append(line | {name: shown[name] for name in _AFTER_GAIN})
    return _table(lines)


def _section(number: int, replay: Replay, stream: StreamSummary) -> str:
    facts = [f"The {stream.serving} model serves at the end ({stream.reason})"]
    if stream.held_back:
        facts.append(f"Refresh held back: {stream.held_back}")
    if stream.labelled_rows:
        both = map(percent, (stream.frozen_balanced_accuracy, stream.adapted_balanced_accuracy))
        facts.append("With all classes counted alike: {} source model, {} adapted".format(*both))
    facts += [note[0].upper() + note[1:] for note in stream.notes]
    classes = [_escaped(class_cells(each)) for each in stream.classes]
    decisions = [
        {
            "row": f"{d.row:,}",
            "model": str(d.version),
            "decision": d.kind,
            "reason": escape(d.reason),
        }
        for d in stream.decisions
    ]
    return (
        f'<section id="stream-{number}"><h2>{escape(stream.name)}</h2>\n'
        f"<p>{escape('. '.join(facts))}.</p>\n<figure>{timeline(replay)}</figure>\n"
        f"<details><summary>Classes ({len(stream.classes):,})</summary>"
        f"{_table(classes)}</details>\n"
        f"<details><summary>Decisions and their reasons ({len(stream.decisions):,})</summary>"
        f"{_table(decisions)}</details></section>"
    )


def _card(heading: str, lines: list[dict[str, str]]) -> str:
    table = _table(list(map(_escaped, lines)))
    return f"<section><h2>{heading}</h2>{table}</section>" if lines else ""


def _escaped(line: dict[str, str]) -> dict[str, str]:
    return {heading: escape(cell) for heading, cell in line.items()}


def _table(lines: list[dict[str, str]]) -> str:
    """Each line holds its cells, as HTML, by heading."""

    def row(tag: str, line: dict[str, str]) -> str:
        kinds = ("text" if heading in _TEXT_COLUMNS else "number" for heading in line)
        return "".join(map(f'<{tag} class="{{}}">{{}}</{tag}>'.format, kinds, line.values()))

    head = row("th", {heading: heading for heading in lines[0]}) if lines else ""
    body = "".join(f"<tr>{row('td', line)}</tr>\n" for line in lines)
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"


def _tone(gain: float | None) -> str:
    shown = round(gain or 0.0, 3)
    return "better" if shown > 0 else "worse" if shown < 0 else ""
