"""`streamda demo`: the real daemon, and simulated cameras to watch it adapt to."""

import signal
import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from streamda.cli.views.output import console, plain
from streamda.daemon import require_posix


def demo(
    seconds: Annotated[float, typer.Option(metavar="N", help="How long the cameras send.")] = 30,
) -> None:
    """Watch the daemon adapt to simulated cameras. Needs no file and no download."""
    if not seconds > 0:
        raise ValueError(f"--seconds is {seconds:g}; it must be above 0")
    require_posix()
    for stop in (signal.SIGTERM, signal.SIGHUP):  # so that they clean up as Ctrl-C does
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    console.print(
        "[bold]streamda demo[/]: a real daemon and [bold]simulated[/] cameras, which send no labels"
    )

    with ExitStack() as running:
        with console.status("Fitting the source model") as waiting:
            from threadpoolctl import threadpool_limits

            from streamda.cli.views.demo import show
            from streamda.client.client import Client
            from streamda.demo.cameras import Digits, play_cameras
            from streamda.demo.daemon import temporary_daemon
            from streamda.model.source import SourceModel

            threadpool_limits(1)
            digits = Digits()
            model = SourceModel.fit(*digits.source())
            console.print(
                f"Source: {model.rows} of scikit-learn's handwritten digits. "
                "The cameras see the others."
            )
            waiting.update("Starting the daemon")
            endpoint, metrics = running.enter_context(temporary_daemon(model.to_bytes()))
        console.print(plain(f"Daemon: {endpoint}  Metrics: {metrics}"))
        client = running.enter_context(Client(endpoint, timeout=30))
        show(play_cameras(client, model, digits, seconds), seconds)
    console.print(
        "The daemon has stopped, and its state is deleted. Next, with your own vectors:\n"
        "  streamda fit labelled.npz -o model.sda\n"
        "  streamda replay model.sda camera.npz --report report.html"
    )
