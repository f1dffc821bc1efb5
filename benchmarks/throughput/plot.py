"""The race as one picture."""

from pathlib import Path

import numpy as np

from benchmarks.throughput.race import EVERY_ROW, MESSAGE_ROWS, OURS, Results

COLOURS = {
    OURS: "#0072b2",
    EVERY_ROW: "#56b4e9",
    "echo": "#999999",
    "IncrementalPCA": "#e69f00",
    "skada": "#009e73",
}
TITLES = (  # in the order of a result's fields
    "Single rows answered a second",
    "Median round trip of a single row, µs",
    f"Rows a second in messages of {MESSAGE_ROWS}, with none lost",
    "Memory, MB",
)


def plot(results: Results, path: Path) -> None:
    """A bar is the median of the rounds, and its whisker their range."""
    # Imported here, because each peer's process loads this module, and its memory is measured.
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    figure, places = Figure(figsize=(11, 6.5), layout="constrained"), np.arange(len(results))
    for field, axes in enumerate(figure.subplots(2, 2).flat):
        panel = [result[field] for result in results.values()]
        step = 0.8 / len(names := list(panel[0]))
        for number, name in enumerate(names):
            low, median, high = np.transpose([np.quantile(x[name], [0, 0.5, 1]) for x in panel])
            shift, whiskers = (number - (len(names) - 1) / 2) * step, (median - low, high - median)
            axes.bar(places + shift, median, step, yerr=whiskers, color=COLOURS[name])
        axes.set_xticks(places, [f"{streams:,}" for streams in results])
        axes.set(title=TITLES[field], xlabel="streams", axisbelow=True)
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(axis="y", color="#dddddd")
        axes.spines[["top", "right"]].set_visible(False)
    legend = [Patch(color=colour, label=name) for name, colour in COLOURS.items()]
    figure.legend(handles=legend, loc="outside upper center", ncols=len(legend))
    figure.savefig(path, dpi=110)
