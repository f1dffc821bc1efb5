"""Finds the cameras that a refit must not learn from."""

from collections.abc import Mapping
from statistics import median

import numpy as np

from streamda.adaptation.examples import Examples
from streamda.adaptation.memory.rows import bounded
from streamda.arrays import Indices, Matrix
from streamda.model.scores import unit
from streamda.model.source import SourceModel
from streamda.records.classes import ClassList

UNHEALTHY = 2 / 3  # of the fleet's median health, as in the alert
FEWEST_TESTED = 16  # labels of a camera, before they can be said to be arbitrary
# Agreement is measured in standard deviations of the agreement that chance gives.
SIGNIFICANT = 1.5
GROWTH = 1 / 3  # n labels must also reach this many times √n, since they can do more harm
CLEARLY = 1.0  # the margin by which arbitrary labels miss half of the best possible agreement
ARBITRARY = "its labels fit neither the model nor each other"


def left_out(
    model: SourceModel, cameras: Mapping[str, Examples], classes: ClassList
) -> dict[str, str]:
    """Return the cameras that a refit on vectors must not learn from, each with the reason."""
    healths = [each.health for each in cameras.values() if each.health is not None]
    lowest, reasons = UNHEALTHY * median(healths or [0]), {}
    for name, examples in cameras.items():
        if examples.trouble or not examples.labels:
            reasons[name] = examples.trouble or "it has no rows to learn from yet"
        elif examples.health is not None and examples.health < lowest:
            reasons[name] = "its health is far below the fleet's"
        elif is_arbitrary(model, examples, classes):
            reasons[name] = ARBITRARY
    return reasons


def is_arbitrary(model: SourceModel, examples: Examples, classes: ClassList) -> bool:
    """Whether a camera's labels look shuffled: they fit neither the model nor each other.

    Labels that only disagree with the model are kept, since that camera has most to teach. So are
    labels that are too few, or too one-sided, to show much agreement even if they were right.
    """
    told, labels = examples.told, np.array(classes.numbers(examples.labels))
    if told < FEWEST_TESTED:
        return False
    points: Matrix = bounded(model, examples.rows).astype(np.float64)
    directions = unit(points - np.median(points, 0))
    similarity = directions[:told] @ directions.T
    np.fill_diagonal(similarity, -2)
    answers = np.array(classes.numbers(model.predict(examples.rows[:told]).tolist()))
    opinions = answers, labels[similarity.argmax(1)]
    agreements, bests = zip(*(_agreement(labels[:told], x) for x in opinions), strict=True)
    needed, half = max(SIGNIFICANT, GROWTH * told**0.5), max(bests) / 2
    # No answer of the model can agree with a label of an added class, so those need the next test.
    if labels[:told].max() < len(classes.answers) and max(agreements) < needed < half:
        return True
    best = max(*agreements, _cohesion(points[:told], labels[:told]))
    return bool(best < min(needed, half - CLEARLY))


def _agreement(labels: Indices, others: Indices) -> tuple[float, float]:
    """How far two lists of classes agree beyond chance, and how far they could at best."""
    ours, theirs = ((each[:, None] == np.unique(labels)).mean(0) for each in (labels, others))
    chance = ours @ theirs
    deviation = np.sqrt((chance + chance**2 - ours * theirs @ (ours + theirs)) / len(labels) + 1e-9)
    best = np.minimum(ours, theirs).sum()
    return (np.mean(labels == others) - chance) / deviation, (best - chance) / deviation


def _cohesion(points: Matrix, labels: Indices) -> float:
    """How much more alike rows with the same label are than other pairs (a Mantel test).

    It owes nothing to the model, so it also vouches for the labels of a class that the model lacks.
    """
    directions, pairs = unit(points - points.mean(0)), np.triu_indices(len(labels), 1)
    similarity, same = (directions @ directions.T)[pairs], (labels[:, None] == labels)[pairs]
    deviation = similarity.std() * same.std() / np.sqrt(len(same)) + 1e-9
    return float(np.mean(similarity * (same - same.mean())) / deviation)
