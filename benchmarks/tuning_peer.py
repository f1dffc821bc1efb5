"""skada's DANN on the source rows that streamda's tunings get, and a stream's earlier rows."""

import math

import numpy as np
import torch
from skada.deep import DANN
from skada.deep.modules import GradientReversalLayer
from torch import Tensor, nn

from streamda import SourceModel
from streamda.arrays import Indices, Matrix

# The best of the settings tried, judged by target labels, which favours skada.
HIDDEN, BATCH, STEPS, LEARNING_RATE, DOMAIN_WEIGHT = 128, 64, 200, 3e-4, 0.1


class Classifier(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU(), nn.Dropout(0.5))
        self.head = nn.Linear(HIDDEN, classes)

    def forward(self, rows: Tensor, sample_weight: None = None) -> Tensor:
        return self.head(self.features(rows))


class DomainHead(nn.Module):
    """skada 0.6's own ends in a softmax over one output, which is constant and teaches nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(HIDDEN, 100), nn.BatchNorm1d(100), nn.ReLU(), nn.Linear(100, 1), nn.Sigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(GradientReversalLayer.apply(features, 1.0))[:, 0]


def skada_predictions(fitted: SourceModel, earlier: Matrix, later: Matrix) -> Indices:
    torch.manual_seed(0)
    source, target = fitted.sample, fitted.standardise(earlier)
    unit_variance = np.float32(math.sqrt(source.shape[1]))
    model = DANN(
        Classifier(source.shape[1], len(fitted.classes)),
        layer_name="features",
        reg=DOMAIN_WEIGHT,
        domain_classifier=DomainHead(),
        optimizer=torch.optim.Adam,
        lr=LEARNING_RATE,
        batch_size=BATCH,
        max_epochs=math.ceil(STEPS / (len(source) // BATCH)),
        train_split=None,
        verbose=0,
    )
    model.fit(
        unit_variance * np.concatenate([source, target]),
        np.concatenate([fitted.sample_labels, np.full(len(target), -1)]),
        sample_domain=np.repeat([1, -2], [len(source), len(target)]),
    )
    rows = unit_variance * fitted.standardise(later)
    return model.predict(rows, sample_domain=np.full(len(rows), -2))
