"""Source models made of users' own classifiers, trained as those libraries' tutorials do."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from harness.fleets import Fleet
from streamda import SourceModel
from streamda.arrays import Indices, Matrix

Trained = tuple[object, Callable[[Matrix], Indices]]  # what streamda is given, and its own answers


def pipeline(rows: Matrix, labels: Indices, _: Path) -> Trained:
    fitted = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(rows, labels)
    return fitted, fitted.predict


def torch_layer(rows: Matrix, labels: Indices, folder: Path) -> Trained:
    import torch

    torch.manual_seed(0)
    classes, numbers = np.unique(labels, return_inverse=True)
    inputs, targets = torch.tensor(rows, dtype=torch.float32), torch.tensor(numbers)
    head = torch.nn.Sequential(
        torch.nn.BatchNorm1d(rows.shape[1], affine=False),
        torch.nn.Linear(rows.shape[1], len(classes)),
    )
    optimiser = torch.optim.AdamW(head.parameters())
    for _ in range(20):
        for batch in torch.randperm(len(rows)).tensor_split(-(-len(rows) // 64)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(head(inputs[batch]), targets[batch]).backward()
            optimiser.step()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(head.eval(), (inputs[:1],), folder / "head.onnx", dynamo=False)
    return folder / "head.onnx", lambda rows: classes[head(torch.Tensor(rows)).argmax(1).numpy()]


def cosine(rows: Matrix, labels: Indices, _: Path) -> Trained:
    classes = np.unique(labels)
    means = np.array([normalize(rows[labels == each]).mean(0) for each in classes])
    embeddings = dict(zip(classes.tolist(), means, strict=True))
    return embeddings, lambda rows: classes[cosine_similarity(rows, means).argmax(1)]


HEADS = {"pipeline": pipeline, "torch": torch_layer, "cosine": cosine, "cosine-unlabelled": cosine}


def fit_with(head: str, fleet: Fleet) -> SourceModel:
    """Also says how often the source model and the classifier differ on the cameras' rows."""
    features, labels, groups = fleet.source()
    with TemporaryDirectory() as folder:
        classifier, predict = HEADS[head](features, labels, Path(folder))
        given = None if head.endswith("unlabelled") else labels
        model = SourceModel.fit(features, given, groups=groups, classifier=classifier)
    rows = np.concatenate([camera.features for camera in fleet.cameras()])
    differ = np.count_nonzero(model.predict(rows) != predict(rows))
    print(f"{fleet.suite}, {fleet.name}: {differ} of {len(rows)} answers differ", file=sys.stderr)
    return model
