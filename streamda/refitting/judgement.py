"""Compares the old model with the new one on true labels, and gives the verdict.

Neither model is adapted, and the old one's answers count under their present names.
"""

from collections.abc import Collection

import numpy as np

from streamda.arrays import Indices, Mask
from streamda.inputs import Label
from streamda.model.source_file import Comparison, Verdict

FEWEST_LABELS = 20  # of classes that the old model has
SOURCE_LOSS = 0.1  # a model that has lost more on the source's own rows has forgotten it
ON_SOURCE = "the source"


def compare(labels: Indices, old: Mask, new: Mask) -> Comparison:
    """Compare two models, given whether each is right about each row."""
    counts = np.bincount(labels)
    shares = 1 / counts[labels] / np.count_nonzero(counts)
    error = np.linalg.norm(shares[old != new])
    return Comparison(len(labels), float(shares @ old), float(shares @ new), float(error))


def compare_parts(
    labels: Indices, old: Mask, new: Mask, parts: dict[str, Mask], known: Mask
) -> dict[str, Comparison]:
    """Compare two models on each named part of the rows. The first part holds all the others.

    `known` marks the rows of the old model's classes. That model gets every other row wrong, which
    must not hide a loss on the known ones, so the two kinds are also compared apart.
    """
    scored = next(iter(parts.values()))
    if (added := scored & ~known).any():
        parts = parts | {"the classes that both models have": known, "the added classes": added}
    rows = {name: scored & among for name, among in parts.items()}
    return {name: compare(labels[x], old[x], new[x]) for name, x in rows.items() if x.any()}


def decide(
    scores: dict[str, Comparison], lost: Collection[Label], margin: float = 1
) -> tuple[Verdict, str]:
    """Return the verdict and its reason. `lost` holds the classes that only the old model has.

    The first score must gain `margin` standard errors, and no other may lose more than one.
    """
    if (loss := -scores[ON_SOURCE].gain) > SOURCE_LOSS:
        return "not better", f"it loses {100 * loss:.1f} points on the source's own rows"
    if lost:
        return "not better", f"it lacks the class {min(lost, key=str)!r}, whose labels are gone"
    if not (held_out := [name for name in scores if name != ON_SOURCE]):
        return "unproven", (
            f"it may have learned wrong answers. A verdict needs {FEWEST_LABELS} new labels of "
            "the old model's classes, and two cameras unless the backbone is trained. "
            "`streamda review` chooses rows to label"
        )
    name = next((x for x in held_out if -scores[x].gain > scores[x].error), held_out[0])
    gain, error = scores[name].gain, scores[name].error
    reason = f"{100 * gain:+.1f} ± {100 * error:.1f} points on {name}"
    return "better" if gain > margin * error else "not better", reason


def to_hold_out_apart(folds: Indices, labels: Indices, among: Mask) -> Mask:
    """Mark the rows to move to another fold, so that every trial can learn every added class.

    `among` marks the rows of added classes. If a class lies in one fold, half of its rows move.
    """
    moved = np.zeros(len(folds), np.bool_)
    for label in np.unique(labels[among & (folds >= 0)]):
        if not np.ptp(folds[rows := np.flatnonzero(labels == label)]):
            moved[rows[: len(rows) // 2]] = True
    return moved
