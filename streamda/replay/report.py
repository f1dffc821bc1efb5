"""A replay as one HTML page that needs no other file, no script and no network."""

import io
from collections.abc import Sequence
from math import inf
from pathlib import Path

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from streamda.arrays import Mask, Vector
from streamda.replay import summary as figures
from streamda.replay.playback import MOMENTS
from streamda.replay.recordings import Replay

BLUE, GREY, PALE = "#1f63c6", "#8a93a0", "#e3e7ec"
GREEN, RED, AMBER, PURPLE = "#17834f", "#cf3434", "#c77700", "#8250c8"
EVENTS = {
    "scene": (AMBER, "change of scene"),
    "fallback": (RED, "fallback"),
    "promote": (PURPLE, "promotion"),
}
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c9ced6",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "streamda",
    "text.color": "#1d2530",
    "xtick.color": "#5c6673",
    "ytick.color": "#5c6673",
    "ytick.left": False,
}


def write_report(
    path: Path, replays: Sequence[Replay], summary: figures.Figures, setup: str
) -> None:
    """Fill in report.html. Jinja escapes every value, so users' names stay text."""
    pages = Environment(
        loader=PackageLoader("streamda.replay", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pairs = zip(replays, summary["streams"], strict=True)
    html = pages.get_template("report.html").render(
        setup=setup,
        summary=summary,
        worst_first=sorted(pairs, key=lambda x: inf if x[1]["health"] is None else x[1]["health"]),
        gains=[stream["gain"] for stream in summary["streams"] if stream["gain"] is not None],
        figures=figures,
        timeline=timeline,
        tone=_tone,
    )
    path.write_text(html, encoding="utf-8")


def _tone(gain: float | None) -> str:
    """The CSS class of a gain, judged as it is shown."""
    shown = round(gain or 0.0, 3)
    return "better" if shown > 0 else "worse" if shown < 0 else ""


def timeline(replay: Replay) -> str:
    """Accuracy, health, d, TDAS and drift over one shared axis of rows, as SVG.

    No text of the user's goes into it.
    """
    rows, dims, max_dims, tdas, unaligned, drift, health = np.array(replay.moments, dtype=float).T
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type,unused-ignore]
        figure = Figure(figsize=(11, 7))
        panels = figure.subplots(5, sharex=True, height_ratios=[2.3, 1, 1, 1, 1])
        figure.subplots_adjust(left=0.045, right=0.975, top=0.95, bottom=0.075, hspace=0.5)
        answers, condition, subspace, closeness, change = panels

        _plot_answers(answers, replay)

        condition.set_title("Health")
        condition.plot(rows, health, color=BLUE, label="judged without labels")
        condition.set_ylim(0, 1.05)

        subspace.set_title("Subspace dimensions")
        subspace.step(rows, dims, where="post", color=BLUE, label="d", zorder=3)
        subspace.fill_between(rows, max_dims, step="post", color=PALE, label="eigengap limit")
        refreshes = [decision.row for decision in replay.decisions if decision.kind == "refresh"]
        subspace.plot(
            refreshes, [0] * len(refreshes), "^", ms=5, color=GREEN, label="refresh", clip_on=False
        )
        subspace.set_ylim(0, 1.1 * max(dims.max(), max_dims.max(), 1))
        subspace.yaxis.set_major_locator(MaxNLocator(3, integer=True))

        closeness.set_title("TDAS (1 is as close as the source's own rows)")
        closeness.plot(rows, tdas, color=BLUE, label="aligned", zorder=3)
        closeness.plot(rows, unaligned, color=GREY, label="unaligned")
        closeness.set_ylim(0, 1.1 * np.nanmax([1, *tdas, *unaligned]))

        change.set_title("Drift score")
        change.plot(rows, drift, color=BLUE)
        change.axhline(1, color=RED, linewidth=0.8, linestyle="--", label="alarm line")
        change.set_ylim(0, 1.15 * max(drift.max(), 1))
        change.set(xlim=(0, len(replay.truth)), xlabel="rows")
        change.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        change.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))

        for panel in panels:
            _mark_events(panel, replay, in_legend=panel is answers)
            panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    return "<svg" + svg.getvalue().partition("<svg")[2]


def _plot_answers(panel: Axes, replay: Replay) -> None:
    scored = replay.labelled if replay.labelled.any() else ~replay.labelled
    rows = np.flatnonzero(scored) + 1
    window = int(np.clip(round(len(rows) / 10, -1), 10, 2000))
    # The mean of the first few rows is noise, and would set the scale of the whole plot.
    shown = np.unique(
        np.linspace(min(window // 4, len(rows) - 1), len(rows) - 1, MOMENTS, dtype=int)
    )
    if replay.labelled.any():
        source = rolling_mean((replay.frozen == replay.truth)[scored], window)[shown]
        adapted = rolling_mean((replay.adapted == replay.truth)[scored], window)[shown]
        panel.set_title(f"Accuracy over the last {window:,} labelled rows")
        panel.plot(rows[shown], adapted, color=BLUE, label="adapted", zorder=3)
        panel.plot(rows[shown], source, color=GREY, label="source model")
        for where, colour in ((adapted >= source, BLUE), (adapted <= source, RED)):
            panel.fill_between(
                rows[shown], source, adapted, where, True, color=colour, alpha=0.1, linewidth=0
            )
    else:
        agreement = rolling_mean(replay.adapted == replay.frozen, window)[shown]
        panel.set_title(f"Agreement with the source model over the last {window:,} rows")
        panel.plot(rows[shown], agreement, color=BLUE, label="adapted")
    panel.set_ylim(max(0, min(panel.get_ylim()[0], 0.9)), 1.01)
    panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _mark_events(panel: Axes, replay: Replay, *, in_legend: bool) -> None:
    for kind, (colour, meaning) in EVENTS.items():
        if rows := [decision.row for decision in replay.decisions if decision.kind == kind]:
            panel.vlines(
                rows,
                *panel.get_ylim(),
                colors=colour,
                linewidth=1,
                linestyles="dotted",
                label=meaning if in_legend else "",
            )


def rolling_mean(hits: Mask, window: int) -> Vector:
    """The share of hits among the last `window`, or among all so far."""
    total = np.concatenate([[0], np.cumsum(hits)])
    end = np.arange(1, len(total))
    start = np.maximum(end - window, 0)
    share: Vector = (total[end] - total[start]) / (end - start)
    return share
