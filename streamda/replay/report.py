"""A replay as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamda.replay import summary as figures
from streamda.replay.plots import timeline
from streamda.replay.recordings import Replay


def write_report(
    path: Path, replays: Sequence[Replay], summary: figures.Summary, setup: str
) -> None:
    """Fill in report.html. Jinja escapes every value, so users' names stay text."""
    pages = Environment(
        loader=PackageLoader("streamda.replay", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pairs = zip(replays, summary.streams, strict=True)
    html = pages.get_template("report.html").render(
        setup=setup,
        summary=summary,
        worst_first=sorted(pairs, key=lambda pair: (pair[1].health is None, pair[1].health or 0)),
        gains=[stream.gain for stream in summary.streams if stream.gain is not None],
        figures=figures,
        timeline=timeline,
        tone=_tone,
    )
    path.write_text(html, encoding="utf-8")


def _tone(gain: float | None) -> str:
    """The CSS class of a gain, judged as it is shown."""
    shown = round(gain or 0.0, 3)
    return "better" if shown > 0 else "worse" if shown < 0 else ""
