"""The default method: subspace alignment in which a small network weighs the evidence."""

from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy

from streamda.adaptation.calibration import TRAINED
from streamda.adaptation.evidence import Evidence
from streamda.adaptation.methods.method import Candidate
from streamda.adaptation.methods.network import Inputs, Network, Outputs
from streamda.adaptation.methods.offset import OffsetRemoval
from streamda.arrays import Matrix, Vector
from streamda.model.affine import Affine
from streamda.model.predictor import softmax
from streamda.model.scores import contrasts, spread
from streamda.model.source import SourceModel

WEIGHTS = TRAINED / "weights.safetensors"
# The range in which the network is used. The gate and the memory keep rows between 16 and 512.
MOST_CLASSES, NARROWEST = 100, 12


class LearnedAlignment:
    """Runs the network, or `OffsetRemoval` if there are too many classes or too few features."""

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
            """Turn an affine map of the network's points into one of standardised rows."""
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


def describe(evidence: Evidence, source_accuracy: float) -> tuple[Inputs, float]:
    """Return the network's inputs without a batch axis, and the length that scaled the points."""
    reference, basis = evidence.reference, evidence.basis
    count, dims = evidence.points.shape
    length = float(np.sqrt(np.vdot(evidence.points, evidence.points) / count)) + 1e-9
    points = evidence.points / length
    ridge = (0.5 + 8 / count**0.5) / dims * np.eye(dims, dtype=np.float32)

    logits = contrasts(evidence.source_logits) / reference.spread
    cosines = [reference.class_cosines(rows) for rows in (evidence.rows, evidence.centred)]
    classes = logits.shape[1]
    closeness, runs = evidence.closeness, evidence.runs
    row_figures = [
        evidence.labelled,
        evidence.labels == classes,
        2 * closeness - 1,
        evidence.links.sum(0).clip(max=3) - 1,
        np.log(np.vecdot(points, points) + 0.05),
        logits.max(1).clip(max=3) - 1,
        *(2 * each.max(1) - 1 for each in cosines),
    ]
    figures = [
        *_window_figures(evidence, logits),
        4 * (closeness.mean() - 0.5),
        3 * runs,
        4 * (source_accuracy - 0.8),
    ]
    inputs = Inputs(
        points=points,
        mean=evidence.mean[None] @ basis / length,
        anchors=reference.class_means @ basis / length,
        covariance=evidence.class_covariance / length**2,
        dims=[[dims]],
        projector=points @ np.linalg.inv(evidence.scatter + ridge) / count,
        links=evidence.links,
        runs=[[runs]],
        logits=logits.T,
        class_logits=contrasts(reference.class_logits).T / reference.spread,
        opinions=[each.T for each in (*evidence.votes, *map(contrasts, cosines))],
        labels=evidence.labels == np.arange(classes)[:, None],
        row_figures=row_figures,
        figures=np.clip([figures], -4, 4),
    )
    return Inputs(*(np.ascontiguousarray(each, np.float32) for each in inputs)), length


def _window_figures(evidence: Evidence, logits: Matrix) -> Vector:
    """Return statistics of the whole window, each scaled to lie mostly between −2 and 2."""
    reference, mean, (count, classes) = evidence.reference, evidence.mean, logits.shape
    variance = float(np.vdot(evidence.centred, evidence.centred)) / count + 1e-9
    # Only the part of the mean that lies between the classes can come from the mix of classes.
    between = float(np.square(mean @ reference.class_axes).sum())
    beyond = max(float(mean @ mean) - between, 0)
    return np.array(
        [
            np.log(count) - 4.5,
            np.log(classes) - 2,
            2 * np.log(spread(logits)),
            2 * np.log(spread(logits - logits.mean(0))),
            np.log(beyond / variance + 0.01) / 1.5 + 1,
            np.log(between / variance + 0.01) / 1.5 + 1,
            1.5 * np.log(variance / reference.variance.sum()),
            np.log(evidence.effective_dims) - 2.5,
            3 * (reference.own_cosine - 0.6),
            6 * (reference.fitted_accuracy - 0.95),
            np.log1p(evidence.labelled.sum()) / 2,
            evidence.is_open,
        ]
    )
