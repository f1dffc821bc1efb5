"""Training a backbone on pictures, from ONNX to ONNX, with the loop of `streamda.dann.loop`."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamda.arrays import Indices, Matrix
from streamda.dann.job import BackboneJob, TuningSettings
from streamda.dann.loop import train
from streamda.dann.trainable import Trainable
from streamda.model.graphs import Session
from streamda.model.scores import class_means, unit
from streamda.model.source import even_sample

# The feature network's learning rate is relative to the size of a filter's weights.
SETTINGS = TuningSettings(adversarial=0.5, batch=16, learning_rate=8e-3, head_learning_rate=2e-3)
SHARPNESS = 16.0  # the length of a vector as the classifier sees it
SAMPLE_PICTURES = 256  # that give the classifier its first weights, and on which int8 is tested
CALIBRATION_PICTURES = 48  # that give int8 its ranges
INT8_COST = 0.005  # in accuracy, at most


class Features(nn.Module):
    """The backbone as a module from bytes to vectors. It simulates faults while it trains."""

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


@torch.random.fork_rng([])
def train_backbone(job: BackboneJob, report: Callable[[int], object]) -> bytes:
    """Return the job's graph with trained weights. The classifier starts from the class means."""
    model, (pixels, labels, domains, setting) = onnx.load_from_string(job.graph), job.examples
    features = Features(model, job).eval()
    added = ~np.isin(labels, [-1, *labels[domains == 0]])  # classes of cameras alone
    known = np.flatnonzero((domains == 0) | added)
    chosen = known[even_sample(labels[known], SAMPLE_PICTURES)]
    batches = torch.split(torch.tensor(pixels[chosen]), SETTINGS.batch)
    with torch.no_grad():
        features.network.check(model, features.inputs(batches[0][:2], faulty=False))
        vectors = torch.cat(list(map(features, batches)))
    means = class_means(vectors.numpy(), labels[chosen])
    # The open setting's last output, for "unknown", starts without a direction.
    weights = np.pad(unit(means - means.mean(0)), ((0, int(setting == "open")), (0, 0)))
    classifier: Any = nn.Linear(*weights.shape[::-1])
    classifier.weight.data = torch.tensor(weights, dtype=torch.float32)
    classifier.bias.data = -classifier.weight.data @ vectors.mean(0)

    if job.steps:
        settings = replace(SETTINGS, steps=job.steps // SETTINGS.rounds)
        network: Any = nn.Sequential(features, classifier)
        network = train(network, job.examples, settings, job.seed, report)
        network[0].network.write_into(model)
        classifier = network[1]
    if job.int8:
        torch.manual_seed(job.seed)
        inputs = [features.inputs(each, faulty=True).contiguous().numpy() for each in batches]
        small = _in_int8(model, np.concatenate(inputs))
        exact, rounded = (_accuracy(x, classifier, inputs, labels[chosen]) for x in (model, small))
        model = small if exact - rounded < INT8_COST else model
    return bytes(model.SerializeToString())


def _in_int8(model: onnx.ModelProto, pictures: Matrix) -> onnx.ModelProto:
    from onnxruntime import quantization  # after `graphs`, which turns telemetry off

    given = model.graph.input[0]
    size = given.type.tensor_type.shape.dim[0].dim_value or SETTINGS.batch
    batches = np.resize(pictures, (CALIBRATION_PICTURES // size + 1, size, *pictures.shape[1:]))
    feeds = ({given.name: batch} for batch in batches)
    with TemporaryDirectory() as folder, ExitStack() as afterwards:
        logging.disable(logging.WARNING)  # Its advice on preprocessing is not for streamda's users.
        afterwards.callback(logging.disable, logging.NOTSET)
        onnx.save(model, exact := Path(folder, "float.onnx"))
        quantization.quantize_static(
            exact,
            small := Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            reduce_range=True,  # or sums overflow on CPUs without VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(small)


def _accuracy(
    model: onnx.ModelProto, head: nn.Module, batches: list[Matrix], labels: Indices
) -> float:
    """Return the true class's mean probability, which varies less than a count of hits."""
    session, output = Session(model), model.graph.output[0].name
    vectors = np.concatenate([session.run(batch, output) for batch in batches])
    probabilities = head(_vectors(torch.tensor(vectors))).detach().softmax(1)
    return float(probabilities[np.arange(len(labels)), labels].mean())


def with_faults(pictures: Tensor) -> Tensor:
    """Pictures × channels × height × width values from 0 to 1, each changed at random.

    Each is framed and lit a little differently, and some also lose their colour, their focus or
    a patch, or gain noise. None is mirrored, since that can change a digit's or a sign's class.
    """
    count, channels, height, width = pictures.shape

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *(shape or (1, 1, 1)), device=pictures.device)

    def sometimes(share: float) -> Tensor:
        """Draw a strength from 0 to 1 for that share of the pictures, and 0 for the others."""
        draws = torch.rand(count, 1, 1, 1, device=pictures.device)
        return (1 - draws / share).clamp(min=0)

    def enlarged(small: Tensor) -> Tensor:
        return functional.interpolate(small, (height, width), mode="bilinear")

    frames = torch.eye(2, 3, device=pictures.device) * (0.1 * normal(1, 1)).exp()
    frames += torch.cat([0.05 * normal(2, 2), 0.07 * normal(2, 1)], 2)
    grid = functional.affine_grid(frames, list(pictures.shape), align_corners=False)
    pictures = functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)

    blurred = enlarged(functional.interpolate(pictures, (20, 20), mode="bilinear", antialias=True))
    pictures = pictures.lerp(blurred, (2 * sometimes(0.3)).clamp(max=1))
    pictures = pictures * (0.08 * normal(channels, 1, 1)).exp()
    pictures = pictures.lerp(pictures.mean(1, keepdim=True), (2 * sometimes(0.5)).clamp(max=1))
    level = pictures.mean((1, 2, 3), keepdim=True)
    pictures = (pictures - level) * (0.4 * normal() - 0.1).exp() + level * (0.3 * normal()).exp()
    dirt = (4 * enlarged(normal(1, 10, 10)) - 3).clamp(0, 1) * (sometimes(0.2) > 0)
    pictures = pictures.lerp(level * sometimes(1), dirt)
    return (pictures + 0.08 * sometimes(0.3) * torch.randn_like(pictures)).clamp(0, 1)
