"""The race as one picture."""

from pathlib import Path

import numpy as np

from benchmarks.throughput.race import OFFERED, Result, Results

COLOURS = {
    "streamda": "#0072b2",
    "echo": "#999999",
    "IncrementalPCA": "#e69f00",
    "skada": "#009e73",
}


def _p99(result: Result) -> float:
    return latency.p99 if (latency := result.laps[1].latency) else np.nan


PANELS = {
    "Single rows answered a second": lambda result: result.laps[1].flood.answered,
    "Rows a second in messages of 64, all learned": lambda result: result.all_learned or np.nan,
    f"p99 round trip at {OFFERED[1]:,} single rows a second, ms\n(no bar: it falls behind)": _p99,
    "Memory, MB": lambda result: result.megabytes,
}


def plot(results: Results, path: Path) -> None:
    # Imported here, because each peer's process loads this module, and its memory is measured.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 7), layout="constrained")
    names = list(next(iter(results.values())))
    places, step = np.arange(len(results)), 0.8 / len(names)
    for axes, (title, read) in zip(figure.subplots(2, 2).flat, PANELS.items(), strict=True):
        for number, name in enumerate(names):
            heights = [read(found[name]) for found in results.values()]
            shift = (number - (len(names) - 1) / 2) * step
            axes.bar(places + shift, heights, step, color=COLOURS[name], label=name, log=True)
        axes.set_xticks(places, [f"{width:,}\n{streams:,}" for width, streams in results])
        axes.set(title=title, xlabel="width, and streams below it", axisbelow=True)
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(axis="y", color="#dddddd")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(names))
    figure.savefig(path, dpi=110)
