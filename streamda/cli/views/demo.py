"""The demo's standings, drawn to fit a terminal of 80 by 24."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from textwrap import shorten

from rich.color import Color
from rich.console import Group, RenderableType
from rich.live import Live
from rich.style import Style
from rich.table import Table
from rich.text import Text

from streamda.arrays import Matrix
from streamda.cli.views.output import console, plain
from streamda.demo.cameras import WINDOW, Score
from streamda.replay.summary import decimals, percent, points

FIRST_PRINT_SECONDS, PRINT_EVERY_SECONDS = 2, 10
COLOURS = {"scene": "yellow", "fallback": "red", "promote": "green", "refuse": ""}


def show(boards: Iterable[tuple[float, list[Score]]], seconds: float) -> None:
    """Live in a terminal. A pipe or a log gets a table now and then, and the last one."""
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            for board in boards:
                live.update(view(*board, seconds), refresh=True)
        return
    due = FIRST_PRINT_SECONDS
    for elapsed, scores in boards:
        if elapsed >= min(due, seconds):
            console.print(view(elapsed, scores, seconds))
            due += PRINT_EVERY_SECONDS


def view(elapsed: float, scores: list[Score], seconds: float) -> RenderableType:
    can_draw = console.color_system in ("256", "truecolor") and not console.no_color
    can_draw &= not console.options.ascii_only
    legend = f"Accuracy on the last {WINDOW} rows. TDAS 1: as close as the source. Drift 1: alarm."
    return Group(
        "",
        *((_pictures(scores), Text()) if can_draw else ()),
        _standings(scores),
        plain(legend, "dim"),
        plain(f"{min(elapsed, seconds):.0f} of {seconds:g} s. {_tuning(scores)}"),
        *_news(scores),
    )


def _pictures(scores: list[Score]) -> Table:
    strip = Table.grid(padding=(0, 5, 0, 0))
    strip.add_row(*(_picture(score.picture) for score in scores))
    strip.add_row(*(plain(score.camera.name, "dim") for score in scores))
    return strip


def _picture(image: Matrix) -> Text:
    """Two pixels to a character: its upper half in the text's colour, its lower in the ground's."""
    levels = image.clip(0) / max(image.max(), 1)
    greys = [[Color.from_ansi(232 + round(23 * level)) for level in row] for row in levels]
    lines = (
        Text.assemble(*(("▀", Style.from_color(*pair)) for pair in zip(upper, lower, strict=True)))
        for upper, lower in zip(greys[::2], greys[1::2], strict=True)
    )
    return Text("\n").join(lines)


def _standings(scores: list[Score]) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="bold underline")
    table.add_column("camera", no_wrap=True)
    table.add_column("simulated view", style="dim", no_wrap=True)
    for heading in ("source", "adapted", "gain", "TDAS", "drift", "alarms"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("serving", no_wrap=True)
    for camera, _, source, adapted, status in scores:
        table.add_row(
            camera.name,
            camera.story,
            *_accuracies(source, adapted),
            decimals(status["tdas"]),
            decimals(status["drift_score"]),
            plain(status["drift_events"], "bold yellow" if status["drift_events"] else ""),
            status["serving"],
        )
    means = fmean(score.source for score in scores), fmean(score.adapted for score in scores)
    table.add_row("mean", "", *_accuracies(*means), style="bold")
    return table


def _accuracies(source: float, adapted: float) -> tuple[str, str, Text]:
    gain = adapted - source
    colour = "green" if gain >= 0.01 else "red" if gain <= -0.01 else ""
    return percent(source), percent(adapted), plain(points(gain), colour)


def _tuning(scores: list[Score]) -> str:
    if scores[0].status["tuning"].startswith("off"):
        return "Tuning is off, because torch is not installed."
    promoted, refused, waiting = (
        sum(score.status[figure] for score in scores)
        for figure in ("promotions", "refusals", "in_shadow")
    )
    words = f"Tuned models: {promoted} promoted, {refused} refused, {waiting} on trial"
    training = [s.camera.name for s in scores if s.status["tuning"] == "training"]
    return f"{words}; training {training[0]}" if training else words


def _news(scores: list[Score]) -> Iterator[Text]:
    """The latest change of a camera and the latest verdict on a tuned model, with the reasons."""
    for kinds in (("scene", "fallback"), ("promote", "refuse")):
        decisions = [(each, score.camera) for score in scores for each in score.status["decisions"]]
        by_row = sorted(decisions, key=lambda pair: pair[0]["row"])  # all send at one rate
        for decision, camera in [pair for pair in by_row if pair[0]["kind"] in kinds][-1:]:
            heading = f"At row {decision['row']:,}, {camera.name}: "
            reason = shorten(decision["reason"], 120, placeholder=" ...")  # two lines at most
            yield Text.assemble(heading, plain(reason, COLOURS[decision["kind"]]))
