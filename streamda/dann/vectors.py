"""Tunes one stream: DANN on its feature vectors, with a small feature network."""

import numpy as np
import torch
from torch import Tensor, nn

from streamda.adaptation.tuning_input import TuningInput
from streamda.arrays import Matrix, Vector
from streamda.dann.graph import INPUT, Graph
from streamda.dann.job import Examples, Job
from streamda.dann.loop import train
from streamda.dann.runtime import open_session
from streamda.model.scores import class_means, span, spread, unit

AXES = 48  # of the source, and as many of the stream
HIDDEN = 256
NOISE = 0.5  # the length of the noise that training adds to a row of length 1


class _Noise(nn.Module):
    """Keeps a network that is trained on few rows smooth between them."""

    def forward(self, points: Tensor) -> Tensor:
        size = NOISE / points.shape[1] ** 0.5
        return points + size * torch.randn_like(points) if self.training else points


@torch.random.fork_rng([])
def tune(job: Job) -> bytes:
    """Train one stream's network. Return it as ONNX, with logits on its aligned model's scale."""
    given, sources = job.input, len(job.input.source_rows)
    raw = given.target_rows * given.scale + given.centre
    aligned, axes = given.aligned.logits(raw), _axes(given)
    offset = _offset(given, aligned)
    points = unit(np.r_[given.source_rows, given.target_rows - offset] @ axes)
    labels = np.r_[given.source_labels, given.target_labels]
    domains = np.repeat([0, 1], [sources, len(raw)])
    examples = Examples(points.astype(np.float32), labels, domains, given.setting)
    torch.manual_seed(job.seed)
    hidden, head = nn.Linear(axes.shape[1], HIDDEN), nn.Linear(HIDDEN, aligned.shape[1])
    nn.init.normal_(hidden.weight)
    network = nn.Sequential(nn.Sequential(_Noise(), hidden, nn.ReLU()), head)
    network = train(network, examples, job.settings, job.seed)

    with torch.no_grad():
        scores = network(torch.from_numpy(examples.inputs[sources:])).numpy()
    scale = spread(aligned) / spread(scores)
    first, first_bias, last, last_bias = (each.detach().numpy() for each in network.parameters())
    graph = Graph(len(given.centre))
    centred = graph.apply("Sub", INPUT, given.centre)
    result = graph.affine(centred, axes / given.scale[:, None], -offset @ axes)
    result = graph.affine(graph.apply("LpNormalization", result, axis=1), first.T, first_bias)
    result = graph.affine(graph.apply("Relu", result), scale * last.T, scale * last_bias)
    model = graph.finish(result, "logits", aligned.shape[1])

    (exported,) = open_session(model).run(None, {INPUT: raw})
    if not (gap := np.abs(exported / scale - scores).max()) <= 0.01 * spread(scores):
        raise ValueError(f"the exported network differs from the trained one by {gap:.2g}")
    return model


def _offset(given: TuningInput, aligned: Matrix) -> Vector:
    """Return the mean offset of the stream's rows from the source means of their classes."""
    means, answers = class_means(given.source_rows, given.source_labels), aligned.argmax(1)
    known = answers < len(means)
    offset: Vector = (given.target_rows[known] - means[answers[known]]).sum(0) / max(known.sum(), 1)
    return offset


def _axes(given: TuningInput) -> Matrix:
    """Return leading axes and class directions, and shrink those that vary most within a class.

    Full whitening would blow up the faint ones, in which a camera differs most from the source.
    """
    rows, labels = given.source_rows, given.source_labels
    means = class_means(rows, labels)
    basis = span(np.c_[given.source_axes[:, :AXES], given.target_axes[:, :AXES], unit(means).T])
    residuals = rows @ basis - (means @ basis)[labels]
    variances, rotation = np.linalg.eigh(residuals.T @ residuals)
    axes: Matrix = basis @ rotation / np.sqrt(variances / (variances.mean() + 1e-9) + 2)
    return axes
