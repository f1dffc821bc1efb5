"""Training a backbone on pictures, from ONNX to ONNX, with the loop of `streamda.dann.loop`."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from streamda.arrays import Indices, Matrix
from streamda.dann.faults import with_faults
from streamda.dann.job import BackboneJob
from streamda.dann.loop import Examples, LoopSettings, train
from streamda.dann.trainable import Trainable
from streamda.model.graphs import Session
from streamda.model.scores import class_means, unit
from streamda.model.source import even_sample

ROUNDS, BATCH = 5, 16
RATE = 8e-3  # of learning, relative to the size of a filter's weights
SHARPNESS = 16.0  # the length of a vector as the classifier sees it
SAMPLE_PICTURES = 256  # that give the classifier its first weights, and on which int8 is tested
CALIBRATION_PICTURES = 48  # that give int8 its ranges
INT8_COST = 0.005  # in accuracy, at most


class Features(nn.Module):
    """From pictures × height × width × 3 bytes to vectors. It adds faults while it trains."""

    def __init__(self, model: onnx.ModelProto, job: BackboneJob) -> None:
        super().__init__()
        self.network = Trainable(model)
        self.statistics = nn.Parameter(torch.tensor(job.statistics)[:, :, None, None], False)

    def inputs(self, pixels: Tensor, faulty: bool) -> Any:
        pictures, (mean, deviation) = pixels.permute(0, 3, 1, 2) / 255, self.statistics
        return ((with_faults(pictures) if faulty else pictures) - mean) / deviation

    def forward(self, pixels: Tensor) -> Any:
        return _vectors(self.network(self.inputs(pixels, self.training)))


def _vectors(output: Tensor) -> Any:
    return SHARPNESS * nn.functional.normalize(output.mean((2, 3)) if output.ndim == 4 else output)


def train_backbone(job: BackboneJob, report: Callable[[int], object]) -> bytes:
    model = onnx.load_from_string(job.graph)
    features = Features(model, job).eval()
    added = ~np.isin(job.labels, [-1, *job.labels[job.domains == 0]])  # classes of cameras alone
    known = np.flatnonzero((job.domains == 0) | added)
    chosen = known[even_sample(job.labels[known], SAMPLE_PICTURES)]
    batches = torch.split(torch.tensor(job.pixels[chosen]), BATCH)
    with torch.no_grad():
        features.network.check(model, features.inputs(batches[0][:2], faulty=False))
        vectors = torch.cat(list(map(features, batches)))
    means = class_means(vectors.numpy(), job.labels[chosen])
    # The open setting's last output, for "unknown", starts without a direction.
    weights = np.pad(unit(means - means.mean(0)), ((0, int(job.setting == "open")), (0, 0)))
    classifier = nn.Linear(*weights.shape[::-1])
    classifier.weight.data = torch.tensor(weights, dtype=torch.float32)
    classifier.bias.data = -classifier.weight.data @ vectors.mean(0)

    steps = math.ceil(job.steps / ROUNDS)
    settings = LoopSettings(job.setting, ROUNDS, steps, BATCH, learning_rate=RATE, seed=job.seed)
    examples = Examples(job.pixels, job.labels, job.domains)
    trained: Any = features, classifier
    if steps:
        trained = train(features, classifier, examples, settings, report)
        trained[0].network.write_into(model)
    if job.int8:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(job.seed)
            inputs = [features.inputs(each, faulty=True).contiguous().numpy() for each in batches]
        model = _in_int8_if_as_good(model, trained[1], inputs, job.labels[chosen])
    return bytes(model.SerializeToString())


def _in_int8_if_as_good(
    model: onnx.ModelProto, classifier: nn.Module, batches: list[Matrix], labels: Indices
) -> onnx.ModelProto:
    """Accuracy is the mean probability of the true class, which varies less than a count does."""
    from onnxruntime import quantization  # after `graphs`, which turns telemetry off

    given, output = model.graph.input[0], model.graph.output[0].name
    size = given.type.tensor_type.shape.dim[0].dim_value or BATCH
    pictures = np.concatenate(batches)
    pictures = np.resize(pictures, (CALIBRATION_PICTURES // size + 1, size, *pictures.shape[1:]))
    feeds = ({given.name: batch} for batch in pictures)
    logging.disable(logging.WARNING)  # its advice on preprocessing is not for streamda's users
    try:
        with TemporaryDirectory() as folder:
            exact, small = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, exact)
            quantization.quantize_static(
                exact,
                small,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                per_channel=True,
                reduce_range=True,  # or sums overflow on CPUs without VNNI
                activation_type=quantization.QuantType.QUInt8,
            )
            quantised = onnx.load(small)
    finally:
        logging.disable(logging.NOTSET)

    def accuracy(candidate: onnx.ModelProto) -> float:
        session = Session(candidate)
        vectors = np.concatenate([session.run(batch, output) for batch in batches])
        probabilities = classifier(_vectors(torch.tensor(vectors))).detach().softmax(1)
        return float(probabilities[np.arange(len(labels)), labels].mean())

    return quantised if accuracy(model) - accuracy(quantised) < INT8_COST else model
