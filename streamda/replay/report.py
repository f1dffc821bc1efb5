"""A replay as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from math import inf
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamda.replay import summary as figures
from streamda.replay.plots import plots_of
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
