"""What a rollout would change, and the reasons against it, in words."""

from collections.abc import Iterator

from streamda.client.reports import Record
from streamda.files.table import listing
from streamda.model.source import SourceModel

SHOWN = 10  # streams, of those that lose most


def describe(trials: list[Record], plans: list[Record], new: SourceModel | None) -> Iterator[str]:
    """Lines about the daemons' dry runs. `plans` describe the source on each daemon."""
    yield f"{sum(each['streams'] for each in trials):,} stream(s) will switch."
    if new:
        old_classes, new_classes = plans[0]["classes"], new.classes.tolist()
        if added := [name for name in new_classes if name not in old_classes]:
            yield f"Classes added: {listing(added)}."
        if removed := [name for name in old_classes if name not in new_classes]:
            yield f"Classes removed: {listing(removed)}."
    if (new is None or new.backbone) and any(each["without_rows"] for each in trials):
        yield "The extractor changes. `watch` follows that by itself; other senders must too."
    scores, total = _scores(trials)
    if scores:
        yield "Before adaptation, on the cameras' labels (which flatter a model fitted on them):"
        worst = sorted(scores, key=lambda name: scores[name]["new"] - scores[name]["old"])[:SHOWN]
        for name, each in [*((name, scores[name]) for name in worst), ("in all", total)]:
            before, after = (each[side] / each["labels"] for side in ("old", "new"))
            yield f"  old {before:4.0%}  new {after:4.0%}  {each['labels']:6,} labels  {name}"


def doubts(trials: list[Record], plans: list[Record], new: SourceModel | None) -> Iterator[str]:
    """A sentence for each reason to think that the rollout would do harm."""
    without = sum(each["without_rows"] for each in trials)
    if without and new and not new.backbone:
        yield (
            f"The model is for another extractor or width, so it takes over no rows or labels of "
            f"{without:,} stream(s), and their cameras must send its vectors from now on."
        )
    _, total = _scores(trials)
    if total["new"] < total["old"]:
        yield "The model scores worse on the cameras' labels than the one that serves them."
    if new is None:
        return
    old_classes, new_classes = set(plans[0]["classes"]), set(new.classes.tolist())
    if {*map(str, old_classes)} & {*map(str, new_classes)} and not old_classes & new_classes:
        yield (
            "One model's classes are numbers and the other's are text, so the cameras' labels "
            "would not be used, and answers would change their type."
        )
    replaced = {plan["fingerprint"] for plan in plans} - {new.fingerprint}
    found = new.refit_verdict
    if found is None and without and new.backbone:
        yield "The model is unproven: labels cannot score another backbone, except in `refit`."
    if not replaced or (found is None and new.first_sample is None):  # served, or not a refit
        return
    if found is None:
        yield "The model is unproven: it was refitted by streamda 0.2.0, which saved no verdict."
    elif found.verdict != "better":
        yield f"The refit found the model {found.verdict}: {found.reason}."
    elif replaced != {found.against}:
        yield "The model is unproven: its refit compared it with a model that is not being served."


def _scores(trials: list[Record]) -> tuple[dict[str, Record], Record]:
    """The counts of labels and of right answers, for each stream that has labels and in all."""
    scores = {name: x for each in trials for name, x in each["scores"].items() if x["labels"]}
    total = {key: sum(each[key] for each in scores.values()) for key in ("labels", "old", "new")}
    return scores, total
