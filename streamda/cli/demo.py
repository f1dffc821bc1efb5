"""`streamda demo`: the real daemon, and simulated cameras to watch it adapt to."""

import signal
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from streamda.cli.output import console, plain

if TYPE_CHECKING:
    from rich.console import RenderableType

    from streamda.offline.demo import Scoreboard

PRINT_EVERY_SECONDS = 10


def demo(
    seconds: Annotated[float, typer.Option(metavar="N", help="How long the cameras send.")] = 30,
) -> None:
    """Watch the daemon adapt to simulated cameras. Needs no file and no download."""
    if not seconds > 0:
        raise ValueError(f"--seconds is {seconds:g}; it must be above 0")
    console.print("[bold]streamda demo[/]: a real daemon, and [bold]simulated[/] cameras")

    from threadpoolctl import threadpool_limits

    from streamda.adaptation.source import SourceModel
    from streamda.offline.cameras import Digits
    from streamda.offline.demo import play_cameras
    from streamda.offline.demo_daemon import temporary_daemon
    from streamda.wire.client import Client

    for stop in (signal.SIGTERM, signal.SIGHUP):  # so that they clean up as Ctrl-C does
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    threadpool_limits(1)
    digits = Digits()
    model = SourceModel.fit(*digits.source())
    console.print(
        f"The source model is fitted on {model.rows} of scikit-learn's handwritten digits "
        f"({model.accuracy:.1%}).\nThe cameras see the other half, and send no labels."
    )
    with temporary_daemon(model) as daemon, Client(daemon.endpoint, timeout=30) as client:
        console.print(plain(f"Metrics: {daemon.metrics}"))
        console.print(plain(f"Details: streamda status knocked --to {daemon.endpoint}"), end="\n\n")
        show = _show_live if console.is_interactive else _show_in_turn
        show(play_cameras(client, model, digits, seconds), seconds)
    console.print(
        "The daemon has stopped, and its state is deleted. Next, with your own vectors:\n"
        "  streamda fit labelled.npz -o model.sda\n"
        "  streamda replay model.sda camera.npz --report report.html"
    )


def _show_live(boards: Iterable["Scoreboard"], seconds: float) -> None:
    from rich.live import Live

    with Live(console=console, auto_refresh=False) as live:
        for board in boards:
            live.update(_view(board, seconds), refresh=True)


def _show_in_turn(boards: Iterable["Scoreboard"], seconds: float) -> None:
    """For a pipe or a log: the first table, the last, and one now and then."""
    due = 0.0
    for board in boards:
        if board.seconds >= min(due, seconds):
            console.print(_view(board, seconds))
            due += PRINT_EVERY_SECONDS


def _view(board: "Scoreboard", seconds: float) -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.table import Table

    from streamda.offline.demo import WINDOW
    from streamda.offline.summary import decimals, points

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("camera", style="bold", no_wrap=True)
    table.add_column("", style="dim")
    for heading in ("frozen", "adapted", "gain", "TDAS", "drift", "alarms"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("serving", no_wrap=True)
    for camera, frozen, adapted, status in board.scores:
        gain = adapted - frozen
        table.add_row(
            camera.name,
            camera.story,
            f"{frozen:.0%}",
            f"{adapted:.0%}",
            plain(points(gain), "green" if gain >= 0.01 else "red" if gain <= -0.01 else ""),
            decimals(status["tdas"]),
            decimals(status["drift_score"]),
            plain(status["drift_events"], "bold yellow" if status["drift_events"] else ""),
            status["serving"],
        )
    clock = f"{board.seconds:.0f} of {seconds:g} s, {board.rows:,} rows from each camera"
    legend = f"Accuracy on the last {WINDOW} rows. TDAS 1: as close as the source. Drift 1: alarm."
    return Group(clock, table, "", plain(_tuning(board)), plain(legend, "dim"), "")


def _tuning(board: "Scoreboard") -> str:
    if board.tuning.startswith("off"):
        return f"Tuning is {board.tuning}"

    def total(figure: str) -> int:
        return sum(score.status[figure] for score in board.scores)

    words = (
        f"Tuned models: {total('promotions')} promoted, {total('refusals')} refused, "
        f"{total('in_shadow')} being judged"
    )
    training = [s.camera.name for s in board.scores if s.status["tuning"] == "training"]
    return f"{words}; training for {training[0]}" if training else words
