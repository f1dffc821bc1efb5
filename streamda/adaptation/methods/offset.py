"""The simplest method: subtracts the camera's offset from the rows before the source model."""

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.methods.method import Candidate
from streamda.model.affine import Affine
from streamda.model.source import SourceModel

DECISIVE = 0.04  # This gain in agreement with the nearest source rows earns the whole offset.


class OffsetRemoval:
    """Works for any number of classes, and shares the source model's weights.

    A stream's mean moves with the camera, but also with the mix of classes. So it is subtracted
    only as far as the nearest source rows then agree more often with the source model.
    """

    def fit(self, source: SourceModel, evidence: Evidence) -> Candidate:
        shift = evidence.mean @ source.weights
        before, _ = evidence.support(evidence.source_answers)
        _, after = evidence.support((evidence.source_logits - shift).argmax(1))
        share = float(np.clip((after - before) / DECISIVE, 0, 1))
        return Candidate(Affine(source.weights, source.bias - share * shift))
