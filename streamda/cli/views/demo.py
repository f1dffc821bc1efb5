"""The demo's standings, which fit a terminal of 80 by 24."""

from statistics import fmean

from rich.text import Text

from streamda.cli.views.output import figure, table
from streamda.demo.cameras import WINDOW, Score


def view(elapsed: float, scores: list[Score], seconds: float) -> Text:
    means = fmean(x.source for x in scores), fmean(x.adapted for x in scores)
    rows = [*map(_cells, scores), {"camera": "mean", **_accuracies(*means)}]
    legend = f"Accuracy on the last {WINDOW} rows. TDAS 1: as close as the source. Drift 1: alarm."
    progress = f"{min(elapsed, seconds):.0f} of {seconds:g} s. {_tuning(scores)}"
    return Text("\n".join(["", *table(rows), legend, progress]))


def _cells(score: Score) -> dict[str, str]:
    return {
        "camera": score.camera.name,
        "simulated view": score.camera.story,
        **_accuracies(score.source, score.adapted),
        "TDAS": figure(score.status["tdas"]),
        "drift": figure(score.status["drift_score"]),
        "alarms": score.status["drift_events"],
        "serving": score.status["serving"],
    }


def _accuracies(source: float, adapted: float) -> dict[str, str]:
    gain = 100 * (adapted - source)
    return {"source": f"{source:6.1%}", "adapted": f"{adapted:6.1%}", "gain": f"{gain:+z5.1f}"}


def _tuning(scores: list[Score]) -> str:
    if scores[0].status["tuning"].startswith("off"):
        return "Tuning is off, because torch is not installed."
    promoted, refused = (sum(x.status[key] for x in scores) for key in ("promotions", "refusals"))
    training = [x.camera.name for x in scores if x.status["tuning"] == "training"] or ["none"]
    return f"Tuned models: {promoted} promoted, {refused} refused. In training: {training[0]}."
