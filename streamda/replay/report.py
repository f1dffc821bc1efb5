"""Writes a replay's files: an HTML page that needs no script or network, and a CSV of answers."""

import csv
from collections.abc import Sequence
from math import floor, inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamda.arrays import Mask, Vector
from streamda.files.labels import Label
from streamda.files.recording import UNLABELLED
from streamda.replay import summary as figures
from streamda.replay.playback import MOMENTS
from streamda.replay.recordings import Replay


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
        plots_of=plots_of,
    )
    path.write_text(html, encoding="utf-8")


class Plot(NamedTuple):
    """Lines over the number of rows, which report.html draws."""

    title: str
    low: float
    high: float
    format: str  # of a value on the axis
    rows: Vector
    lines: dict[str, Vector]  # by name, the main one first

    def path(self, values: Vector) -> str:
        """Draw a line as an SVG path, with x in rows and y from 100 up to 0. NaN leaves a gap."""
        heights = 100 * (self.high - values) / (self.high - self.low)
        known = np.isfinite(heights)
        joined = np.append(False, known[:-1])
        points = zip(joined[known], self.rows[known], heights[known], strict=True)
        return "".join(f"L{x:.0f} {y:.1f}" if on else f"M{x:.0f} {y:.1f}h0" for on, x, y in points)


def plots_of(replay: Replay) -> list[Plot]:
    """Plot accuracy or agreement, health, the subspace's size, TDAS and drift."""
    moments = np.array([list(moment.values()) for moment in replay.moments], dtype=float)
    rows, dims, max_dims, tdas, unaligned, drift, health = moments.T

    def plot(title: str, format: str, lines: dict[str, Vector]) -> Plot:
        return Plot(title, 0, np.nanmax(np.append([*lines.values()], 1)), format, rows, lines)

    closeness = {"aligned": tdas, "unaligned": unaligned}
    return [
        _answers(replay),
        plot("Health", "{:.0f}", {"judged without labels": health}),
        plot("Subspace dimensions", "{:.0f}", {"d": dims, "eigengap limit": max_dims}),
        plot("TDAS (1 is as close as the source's own rows)", "{:.1f}", closeness),
        plot("Drift score", "{:.1f}", {"score": drift, "alarm line": np.ones_like(drift)}),
    ]


def _answers(replay: Replay) -> Plot:
    labelled = replay.truth != UNLABELLED
    scored = labelled if labelled.any() else ~labelled
    rows = np.flatnonzero(scored) + 1.0
    window = int(np.clip(round(len(rows) / 10, -1), 10, 2000))
    # The mean of the first few rows is noise, and would set the scale of the whole plot.
    first = min(window // 4, len(rows) - 1)
    shown = np.unique(np.linspace(first, len(rows) - 1, MOMENTS, dtype=int))
    if labelled.any():
        title = f"Accuracy over the last {window:,} labelled rows"
        answers = {"adapted": replay.adapted, "source model": replay.frozen}
        hits = {name: each == replay.truth for name, each in answers.items()}
    else:
        title = f"Agreement with the source model over the last {window:,} rows"
        hits = {"adapted": replay.adapted == replay.frozen}
    lines = {name: rolling_mean(each[scored], window)[shown] for name, each in hits.items()}
    low = min(floor(10 * np.min([*lines.values()])) / 10, 0.9)
    return Plot(title, low, 1, "{:.0%}", rows[shown], lines)


def rolling_mean(hits: Mask, window: int) -> Vector:
    """Return the share of hits among the last `window`, or among all so far."""
    counts: Vector = np.cumsum(hits, dtype=float)
    counts[window:] -= counts[:-window]
    counts /= np.arange(1, len(hits) + 1).clip(max=window)
    return counts


def write_predictions(path: Path, replays: Sequence[Replay]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        # Text is always quoted, so that a spreadsheet which splits at semicolons keeps it whole.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["stream", "row", "label", "frozen", "adapted", "confidence", "model"])
        for replay in replays:
            stream, classes = _inert(replay.name), [_inert(name) for name in replay.classes]
            for row, label in enumerate(replay.labels):
                answers = classes[replay.frozen[row]], classes[replay.adapted[row]]
                figures = round(float(replay.confidence[row]), 4), int(replay.versions[row])
                writer.writerow([stream, row + 1, _inert(label), *answers, *figures])


def _inert(value: Label) -> Label:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
