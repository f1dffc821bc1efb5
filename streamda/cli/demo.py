"""`streamda demo`: the real daemon, and simulated cameras to watch it adapt to."""

import signal
import sys
from typing import Annotated

from rich.live import Live

from streamda.cli.options import option
from streamda.cli.views.output import console, say
from streamda.daemon import require_posix


def demo(seconds: Annotated[float, option("--seconds N", "How long cameras send.")] = 30) -> None:
    """Watch the daemon adapt to simulated cameras. Needs no file and no download."""
    if not seconds > 0:
        raise ValueError(f"--seconds is {seconds:g}; it must be above 0")
    require_posix()
    for stop in (signal.SIGTERM, signal.SIGHUP):  # These then clean up as Ctrl-C does.
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    say("streamda demo: a real daemon and simulated cameras, which send no labels", style="bold")

    from threadpoolctl import threadpool_limits

    from streamda.cli.views.demo import view
    from streamda.client.client import Client
    from streamda.demo.cameras import Digits, play_cameras
    from streamda.demo.daemon import temporary_daemon
    from streamda.model.source import SourceModel

    threadpool_limits(1)
    digits = Digits()
    model = SourceModel.fit(*digits.source())
    say(f"Source: {model.rows} of scikit-learn's handwritten digits. The cameras see the others.")
    with temporary_daemon(model.to_bytes()) as (endpoint, metrics):
        say(f"Daemon: {endpoint}  Metrics: {metrics}")
        with Client(endpoint, timeout=30) as client, Live(console=console) as live:
            # A terminal gets one live table, and a pipe or a log a new one now and then.
            show, period = (live.update, 0.4) if console.is_interactive else (console.print, 10)
            for elapsed, scores in play_cameras(client, model, digits, seconds, period):
                show(view(elapsed, scores, seconds))
    say(
        "The daemon has stopped, and its state is deleted. Next, with your own vectors:",
        "  streamda fit labelled.npz -o model.sda",
        "  streamda replay model.sda camera.npz --report report.html",
    )
