"""Which cameras a refit must not learn from."""

from collections.abc import Mapping
from statistics import median

import numpy as np

from streamda.adaptation.examples import Examples
from streamda.adaptation.memory.rows import bounded
from streamda.arrays import Indices, Matrix
from streamda.model.scores import unit
from streamda.model.source import SourceModel
from streamda.records.classes import ClassList

SIGNIFICANT = 1.5  # standard deviations of the agreement that chance gives
GROWTH = 1 / 3  # or this many times √labels: many can do more harm, and can show more
UNHEALTHY = 2 / 3  # of the fleet's median health, as in the alert
FEWEST_TESTED = 16  # labels of a camera, before they can be said to be arbitrary
ARBITRARY = "its labels fit neither the model nor each other"


def left_out(
    model: SourceModel, cameras: Mapping[str, Examples], classes: ClassList
) -> dict[str, str]:
    """The cameras that a refit on vectors must not learn from, each with the reason."""
    known = [each.health for each in cameras.values() if each.health is not None]
    lowest = UNHEALTHY * median(known or [0])

    def reason(examples: Examples) -> str | None:
        if examples.trouble:
            return examples.trouble
        if not examples.labels:
            return "it has no rows to learn from yet"
        if examples.health is not None and examples.health < lowest:
            return "its health is far below the fleet's"
        if is_arbitrary(model, examples, classes):
            return ARBITRARY
        return None

    return {name: found for name, each in cameras.items() if (found := reason(each))}


def is_arbitrary(model: SourceModel, examples: Examples, classes: ClassList) -> bool:
    """Whether a camera's labels look shuffled: they fit neither the model nor their nearest rows.

    Labels that only disagree with the model are kept, since that camera has most to teach.
    """
    told, labels = examples.told, np.array(classes.numbers(examples.labels))
    # No answer of the model can agree with a label of an added class, so those do not count.
    if np.count_nonzero(labels[:told] < len(classes.answers)) < FEWEST_TESTED:
        return False
    points: Matrix = bounded(model, examples.rows).astype(np.float64)
    points = unit(points - np.median(points, 0))
    similarity = points[:told] @ points.T
    np.fill_diagonal(similarity, -2)
    answers = np.array(classes.numbers(model.predict(examples.rows[:told]).tolist()))
    seconds = answers, labels[similarity.argmax(1)]
    agreements, bests = zip(*(_lead(labels[:told], each) for each in seconds), strict=True)
    needed = max(SIGNIFICANT, GROWTH * told**0.5)
    return bool(max(agreements) < needed < max(bests) / 2)


def _lead(labels: Indices, others: Indices) -> tuple[float, float]:
    """How far two lists of classes agree beyond chance, and how far they could at best."""
    ours, theirs = ((each[:, None] == np.unique(labels)).mean(0) for each in (labels, others))
    chance = ours @ theirs
    deviation = np.sqrt((chance + chance**2 - ours * theirs @ (ours + theirs)) / len(labels) + 1e-9)
    best = np.minimum(ours, theirs).sum()
    return (np.mean(labels == others) - chance) / deviation, (best - chance) / deviation
