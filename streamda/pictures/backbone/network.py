"""Running an ONNX image model on pictures."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from streamda.arrays import Matrix
from streamda.model import graphs
from streamda.model.scores import unit
from streamda.pictures import raw
from streamda.pictures.backbone.extractor import TRAINED, Extractor
from streamda.pictures.backbone.providers import Runner

BATCH = 16  # pictures; more are no faster on a CPU, and take more memory
POOLED_OUTPUTS = ("pooler_output", "image_embeds")
FEWEST_GREYS = 4  # a raw frame that is scaled to fewer levels shows nothing

_FLAT = (
    "A raw frame with values from %g to %g is one flat grey in the model's range, %g to %g. "
    "Fit the model on this camera's frames too, or with another --range."
)
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)

log = logging.getLogger("streamda.pictures")


class Backbone:
    """Gives one vector for each picture. A feature map or a row of tokens is averaged.

    `extractor` is the one asked for, with the size and the pixel type that the model fixes.
    """

    def __init__(self, model: onnx.ModelProto, extractor: Extractor, path: Path = Path()) -> None:
        self.path = path  # of the model's file, if it has one
        outputs = [output.name for output in model.graph.output]
        self.output = next((name for name in POOLED_OUTPUTS if name in outputs), outputs[0])
        if extractor.cut:
            if not (layer := graphs.last_linear_layer(model)):
                raise ValueError("it gives class scores, and has no last dense layer to cut off")
            self.output = layer.features
            model = graphs.cut(model, [layer.features])
        self._runner = Runner(model)
        self._takes_bytes = self._runner.cpu.dtype == np.uint8
        self._has_warned = False
        # A share of the pictures for each core is a tenth faster than all cores on each layer.
        self._pool = ThreadPoolExecutor(cores())

        shape = self._runner.cpu.shape
        if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
            raise ValueError(f"it must take a batch of RGB or grey pictures, but takes {shape}")
        self._channels_last = shape[1] not in (1, 3)
        height, width, self._channels = shape[1:] if self._channels_last else [*shape[2:], shape[1]]
        steps = extractor.preprocessing
        steps = replace(steps, size=(width or steps.size[0], height or steps.size[1]))
        if self._takes_bytes:
            steps = replace(steps, pixels="raw")
        self.extractor = replace(extractor, preprocessing=steps)
        noise = np.random.default_rng(0).integers(256, size=(*steps.size[::-1], 3), dtype=np.uint8)
        self.width = self.embed([noise]).shape[1]

    @property
    def provider(self) -> str:
        """The provider of onnxruntime that runs it now, such as CPU or CUDA."""
        return self._runner.provider

    @property
    def provider_failure(self) -> str | None:
        """Why the CPU has taken over from another provider, if it has."""
        return self._runner.failure

    def resize(self, picture: Image.Image) -> NDArray[np.uint8]:
        """A decoded picture at the input's size, as height × width × 3 bytes."""
        steps = self.extractor.preprocessing
        pixels = steps.resize(picture)
        if raw.is_raw(picture) and not self._has_warned and np.ptp(pixels) < FEWEST_GREYS:
            ends, range = raw.extremes(picture), steps.range or raw.full_range(picture)
            if ends and not (steps.range and range[0] < ends[1] and ends[0] < range[1]):
                self._has_warned = True
                log.warning(_FLAT, *ends, *range)
        return pixels

    def embed(self, resized: Sequence[NDArray[np.uint8]]) -> Matrix:
        """Vectors for what `resize` gave."""
        shares = cores() if self.provider == "CPU" else 1
        size = min(-(-len(resized) // shares), BATCH)
        batches = [np.stack(resized[at : at + size]) for at in range(0, len(resized), size)]
        return np.concatenate(list(self._pool.map(self._embed, batches)))

    def _embed(self, batch: NDArray[np.uint8]) -> Matrix:
        if self._channels == 1:
            batch = np.rint(batch @ _LUMA).astype(np.uint8)
        planes = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        steps = self.extractor.preprocessing
        inputs = planes if self._takes_bytes else steps.normalise(planes)
        if self._channels_last:
            inputs = inputs.transpose(0, 2, 3, 1)
        output = self._runner.run(inputs, self.output)
        if output.ndim not in (2, 3, 4) or len(output) != len(batch):
            raise ValueError(f"its output of shape {output.shape} is no vector for each picture")
        if output.ndim == 4 and not self._channels_last:
            output = output.transpose(0, 2, 3, 1)
        places = output.reshape(len(batch), -1, output.shape[-1])
        vectors: Matrix = places.mean(1, dtype=np.float32)
        return unit(vectors) if self.extractor.name == TRAINED else vectors  # as in training


def cores() -> int:
    """The number of cores that this process may use. onnxruntime would count all the host's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
