"""Tells a camera's offset from its class mix. Both move the mean of a stream's rows."""

from dataclasses import dataclass

import numpy as np

from streamda.arrays import Matrix, Vector
from streamda.model.predictor import softmax
from streamda.model.reference import Reference
from streamda.model.scores import by_class, contrasts, spread


@dataclass(frozen=True)
class ShapeParameters:
    sharpness: float = 10.0  # the logit gap that a typical row's best class is given while fitting
    rigid: float = 0.1  # classes with a smaller misfit than this lie as the source's do
    rounds: int = 8  # in which the class mix of a moved stream is estimated
    logits: int = (
        128  # that locate a class, about; all of them would cost the square of the classes
    )


def beliefs_of(scores: Matrix, parameters: ShapeParameters) -> Matrix:
    """Class probabilities on one scale, however confident the source model happens to be."""
    return softmax(parameters.sharpness / spread(scores) * by_class(scores))


def misfit(
    scores: Matrix, logits: Matrix, reference: Reference, parameters: ShapeParameters
) -> float:
    """How far the classes that `scores` give are from lying as the source's do, offset aside.

    They are located by the source model's `logits`. 0: the same shape. About 1: they lie on top
    of each other, as when one class is cut in pieces.
    """
    beliefs = beliefs_of(scores, parameters)
    mass = beliefs.sum(0)
    mix = mass / mass.sum()
    some = slice(None, None, max(len(mix) // parameters.logits, 1))
    found = beliefs.T @ np.ascontiguousarray(logits[:, some]) / (mass[:, None] + 1e-9)
    own = np.ascontiguousarray(reference.class_logits[:, some])
    found, expected = (contrasts(means - mix @ means) for means in (found, own))
    # A stream of one class has no shape. The floor makes that a poor fit, not a perfect one.
    floor = 1e-5 * spread(own) ** 2
    error, size = (mix @ np.square(each).sum(1) + floor for each in (found - expected, expected))
    return min(float(error / size), 1.0)


def proves_a_move(
    scores: Matrix, logits: Matrix, reference: Reference, parameters: ShapeParameters
) -> bool:
    """Whether these scores find the source's classes intact, where its own logits do not."""
    ours = misfit(scores, logits, reference, parameters)
    return ours < parameters.rigid and ours < misfit(logits, logits, reference, parameters) / 2


def likely_offset(
    rows: Matrix, logits: Matrix, reference: Reference, parameters: ShapeParameters
) -> Vector:
    """The camera's offset, supposing that it has one.

    That is the rows' mean, as if all classes came evenly. The class mix is estimated only where
    the classes are intact: if they have shrunk, the estimate runs away to a single class.
    """
    mean: Vector = rows.mean(0)
    centred = logits - logits.mean(0)
    mix = np.full(len(reference.bias), 1 / len(reference.bias), np.float32)
    for _ in range(parameters.rounds):
        mix = beliefs_of(centred + mix @ reference.class_logits, parameters).mean(0)
    if proves_a_move(centred + mix @ reference.class_logits, logits, reference, parameters):
        return mean - mix @ reference.class_means
    return mean


def certain_move(rows: Matrix, reference: Reference) -> float:
    """The squared part of the rows' mean that no class mix can cause, over their variance."""
    mean = rows.mean(0)
    power = float(mean @ mean)
    variance = float(np.vdot(rows, rows)) / len(rows) - power
    return (power - float(np.square(mean @ reference.class_axes).sum())) / max(variance, 1e-9)
