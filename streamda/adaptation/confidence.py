"""Scales a stream's logits, so that its mean confidence equals a guess at its accuracy."""

import numpy as np
from scipy.optimize import brentq

from streamda.adaptation.calibration import Figures
from streamda.adaptation.evidence import Evidence
from streamda.arrays import Indices, Matrix
from streamda.model.predictor import softmax
from streamda.model.scores import by_class


def accuracy_figures(
    evidence: Evidence, served: Indices, proposed: Indices, confidence: float
) -> Figures:
    """The signs of how often the `served` answers are right.

    `proposed` are the method's answers, of which the guard may have let only some through, and
    `confidence` is the method's guess at their accuracy.
    """
    return {
        "confidence": confidence,
        "source_confidence": mean_confidence(evidence.source_logits),
        "votes": max(evidence.support(served)),
        "held_back": float(np.mean(served != proposed)),
    }


def mean_confidence(logits: Matrix) -> float:
    return float(softmax(by_class(logits)).max(1).mean())


def sharpness(logits: Matrix, accuracy: float) -> float:
    """The factor for these logits at which their mean confidence equals the accuracy."""
    # No guess is good enough to call a model certain, or no better than chance.
    chance: float = 1 / logits.shape[1]
    accuracy = chance + (1 - chance) * float(np.clip((accuracy - chance) / (1 - chance), 0.1, 0.99))

    def excess(log_factor: float) -> float:
        return mean_confidence(2**log_factor * logits) - accuracy

    low, high = -6.0, 6.0
    if excess(low) >= 0 or excess(high) <= 0:
        return float(np.exp2(low if excess(low) >= 0 else high))
    return float(2 ** brentq(excess, low, high, xtol=0.02))
