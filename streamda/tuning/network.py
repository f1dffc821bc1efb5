"""The network that a tuning trains, and the same as ONNX."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from streamda.arrays import Matrix
from streamda.tuning.graph import INPUT, Graph
from streamda.tuning.view import View

UNITS = 256
RADIUS = 0.3  # a unit's answer falls by e when the cosine to its centre falls by this much
LOUDNESS = 8.0  # how far a row's features typically lie from the mean
DOMAIN_UNITS = 32


class Network(nn.Module):
    """A correction to the aligned model's logits, which starts at zero, and a domain head.

    The features are radial units that start on rows of the stream, so the correction acts where
    the stream has been seen and fades elsewhere.
    """

    def __init__(self, points: Matrix, outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        centres = rng.permutation(points)[:UNITS]
        answers = np.exp((points @ centres.T - 1) / RADIUS)
        self.gain = LOUDNESS / (float(np.sqrt(answers.var(0).sum())) + 1e-3)
        self.centres = nn.Parameter(_tensor(centres))
        self.classifier = nn.Parameter(torch.zeros(len(centres), outputs))
        self.domain_head = nn.Sequential(
            _linear(rng.normal(size=(DOMAIN_UNITS, len(centres))) / LOUDNESS),
            nn.ReLU(),
            _linear(np.zeros((2, DOMAIN_UNITS))),
        )

    def features(self, points: Tensor) -> Tensor:
        cosines = points @ functional.normalize(self.centres).T
        return self.gain * torch.exp((cosines - 1) / RADIUS)

    def forward(self, points: Tensor, start: Tensor) -> Tensor:
        return start + self.features(points) @ self.classifier

    def to_onnx(self, view: View) -> bytes:
        """From raw rows to the correction, in the units of the aligned model's logits."""
        centres = array(functional.normalize(self.centres))
        weights = self.gain / view.sharpening * array(self.classifier)

        graph = Graph(len(view.centre))
        points = graph.affine(graph.apply("Sub", INPUT, view.centre), view.projection, view.origin)
        points = graph.apply("LpNormalization", points, axis=1)
        closeness = graph.affine(points, centres.T / RADIUS, np.full(len(centres), -1 / RADIUS))
        correction = graph.apply("MatMul", graph.apply("Exp", closeness), weights)
        return graph.finish(correction, "logits", weights.shape[1])


def array(values: Tensor) -> Matrix:
    return values.detach().cpu().numpy()


def _tensor(values: ArrayLike) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def _linear(weights: Matrix) -> nn.Linear:
    """A layer that draws nothing from torch's process-wide generator."""
    layer = nn.Linear(weights.shape[1], len(weights), device="meta")
    layer.weight = nn.Parameter(_tensor(weights))
    layer.bias = nn.Parameter(torch.zeros(len(weights)))
    return layer
