"""Describes a stream's evidence to the network, in terms that have no unit and no width."""

import numpy as np

from streamda.adaptation.evidence import Evidence
from streamda.adaptation.methods.network import Inputs
from streamda.arrays import Matrix, Vector
from streamda.model.scores import contrasts, spread


def describe(evidence: Evidence, source_accuracy: float) -> tuple[Inputs, float]:
    """The network's inputs without their batch axis, and the length that points were divided by."""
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
    """Figures of the whole window, each shifted and scaled to lie mostly between −2 and 2."""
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
