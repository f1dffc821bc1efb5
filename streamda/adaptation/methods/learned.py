"""The default method: subspace alignment in which a small network weighs the evidence."""

from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy

from streamda.adaptation.calibration import TRAINED
from streamda.adaptation.evidence import Evidence
from streamda.adaptation.methods.inputs import describe
from streamda.adaptation.methods.method import Candidate
from streamda.adaptation.methods.network import Inputs, Network, Outputs
from streamda.adaptation.methods.offset import OffsetRemoval
from streamda.arrays import Matrix
from streamda.model.affine import Affine
from streamda.model.predictor import softmax
from streamda.model.scores import contrasts, spread
from streamda.model.source import SourceModel

WEIGHTS = TRAINED / "weights.safetensors"
# The range in which the network is used. The gate and the memory keep rows between 16 and 512.
MOST_CLASSES, NARROWEST = 100, 12


class LearnedAlignment:
    """Outside its range of classes and widths, this is `OffsetRemoval`."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._path = weights

    @cached_property
    def _weights(self) -> dict[str, Matrix]:
        return safetensors.numpy.load_file(self._path)

    def _layer(self, name: str, values: Matrix, _width: int) -> Matrix:
        return values @ self._weights[name].T + self._weights[f"{name}.bias"]

    def fit(self, source: SourceModel, evidence: Evidence) -> Candidate:
        classes = len(source.classes)
        if classes > MOST_CLASSES or source.width < max(classes, NARROWEST):
            return OffsetRemoval().fit(source, evidence)
        inputs, length = describe(evidence, source.accuracy)
        batch = Network(np, self._layer, Inputs(*(each[None] for each in inputs))).forward()
        outputs = Outputs(*(each[0] for each in batch))

        def on_rows(weights: Matrix, bias: Matrix) -> Affine:
            """The map of standardised rows that does what this one does to the network's points."""
            carried = evidence.basis @ weights.T / length
            return Affine(carried, bias[:, 0] - evidence.mean @ carried)

        own = on_rows(outputs.weights, outputs.bias)
        gain = outputs.source_gain.item() / source.reference.spread
        found = Affine(*(a + gain * contrasts(b) for a, b in zip(own, source.affine, strict=True)))
        logits = found.logits(evidence.rows)
        scale = spread(evidence.source_logits) / spread(logits)
        return Candidate(
            found.scaled(scale),
            evidence.axes.shape[1],
            float(softmax(logits).max(1).mean() + outputs.accuracies[0, 1]) / 2,
            on_rows(outputs.unknown_weights, outputs.unknown_bias).scaled(scale),
        )
