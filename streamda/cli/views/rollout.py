"""What a rollout would change, in words."""

from typing import Any

from streamda.files.table import listing
from streamda.inputs import Label

SHOWN = 10  # streams, of those that lose most


def describe(
    trials: list[dict[str, Any]], old: list[Label], new: list[Label] | None
) -> tuple[list[str], bool]:
    """Lines about the daemons' dry runs, and whether they give cause to think again."""
    streams, without = (sum(each[key] for each in trials) for key in ("streams", "without_rows"))
    lines = [f"{streams:,} stream(s) will switch."]
    for verb, these, those in ("added", new, old), ("removed", old, new):
        if these and those and (names := [name for name in these if name not in those]):
            lines.append(f"Classes {verb}: {listing(names)}.")
    respelled = bool(new and {*map(str, new)} & {*map(str, old)} and not {*new} & {*old})
    if respelled:
        lines.append(
            "One model's classes are numbers and the other's are text, so the cameras' labels "
            "would not be used, and answers would change their type."
        )
    if without:
        lines.append(
            f"The model is for another extractor or width, so it takes over no rows or labels of "
            f"{without:,} stream(s), and their cameras must send its vectors from now on."
        )
    scores = {name: x for each in trials for name, x in each["scores"].items() if x["labels"]}
    total = {key: sum(each[key] for each in scores.values()) for key in ("labels", "old", "new")}
    if scores:
        lines.append(
            "Before adaptation, on the cameras' labels (which flatter a model fitted on them):"
        )
        worst = sorted(scores, key=lambda name: scores[name]["new"] - scores[name]["old"])[:SHOWN]
        for name, each in [*((name, scores[name]) for name in worst), ("in all", total)]:
            before, after = (each[side] / each["labels"] for side in ("old", "new"))
            lines.append(
                f"  old {before:4.0%}  new {after:4.0%}  {each['labels']:6,} labels  {name}"
            )
    return lines, bool(without) or respelled or total["new"] < total["old"]
