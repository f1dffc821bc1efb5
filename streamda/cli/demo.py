"""`streamda demo`: the real daemon, and simulated cameras to watch it adapt to."""

import signal
import sys
from statistics import fmean
from typing import Annotated, Any

from rich.live import Live

from streamda.cli.options import option
from streamda.cli.views.output import console, figure, say, table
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
            for elapsed, cameras in play_cameras(client, model, digits, seconds, period):
                show(standings(cameras, f"{min(elapsed, seconds):.0f} of {seconds:g} s"))
    say(
        "The daemon has stopped, and its state is deleted. Next, with your own vectors:",
        "  streamda fit labelled.npz -o model.sda",
        "  streamda replay model.sda camera.npz --report report.html",
    )


def standings(cameras: list[dict[str, Any]], progress: str) -> str:
    """Lay out the cameras' records for a terminal of 80 by 24."""
    rows = [
        {
            "camera": each["name"],
            "simulated view": each["story"],
            **_accuracies([each]),
            "TDAS": figure(each["tdas"]),
            "drift": figure(each["drift_score"]),
            "alarms": each["drift_events"],
            "serving": each["serving"],
        }
        for each in cameras
    ]
    rows.append({"camera": "mean", **_accuracies(cameras)})
    legend = "Accuracy is on recent rows. TDAS 1: as close as the source. Drift 1: alarm."
    promoted, refused = (sum(x[key] for x in cameras) for key in ("promotions", "refusals"))
    tuning = f"Tuned models: {promoted} promoted, {refused} refused."
    if cameras[0]["tuning"].startswith("off"):
        tuning = "Tuning is off, because torch is not installed."
    return "\n".join(["", *table(rows), legend, f"{progress}. {tuning}"])


def _accuracies(cameras: list[dict[str, Any]]) -> dict[str, str]:
    source, adapted = (100 * fmean(x[key] for x in cameras) for key in ("source", "adapted"))
    gain = adapted - source
    return {"source": f"{source:.1f}%", "adapted": f"{adapted:.1f}%", "gain": f"{gain:+z.1f}"}
