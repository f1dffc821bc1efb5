"""Running an ONNX image model on pictures."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from streamda.arrays import Matrix
from streamda.model import graphs
from streamda.model.scores import unit
from streamda.pictures.backbone.extractor import TRAINED, Extractor

BATCH = 16  # pictures; more are no faster on a CPU, and take more memory
POOLED_OUTPUTS = ("pooler_output", "image_embeds")

_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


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
                raise ValueError("it does not end in a linear layer, so it cannot be cut there")
            self.output = layer.features
            model = graphs.cut(model, [layer.features])
        self._session = graphs.Session(model)
        # A share of the pictures for each core is a tenth faster than all cores on each layer.
        self._pool = ThreadPoolExecutor(cores())

        shape = self._session.shape
        if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
            raise ValueError(f"it must take a batch of RGB or grey pictures, but takes {shape}")
        self._channels_last = shape[1] not in (1, 3)
        height, width, self._channels = shape[1:] if self._channels_last else [*shape[2:], shape[1]]
        steps = extractor.preprocessing
        steps = replace(steps, size=(width or steps.size[0], height or steps.size[1]))
        if self._session.dtype == np.uint8:
            steps = replace(steps, pixels="raw")
        self.extractor = replace(extractor, preprocessing=steps)
        self.resize = steps.resize
        self.width = self.embed([np.zeros((*steps.size[::-1], 3), np.uint8)]).shape[1]

    def embed(self, resized: Sequence[NDArray[np.uint8]]) -> Matrix:
        """Vectors for what `resize` gave."""
        size = min(-(-len(resized) // cores()), BATCH)
        batches = [np.stack(resized[at : at + size]) for at in range(0, len(resized), size)]
        return np.concatenate(list(self._pool.map(self._embed, batches)))

    def _embed(self, batch: NDArray[np.uint8]) -> Matrix:
        if self._channels == 1:
            batch = np.rint(batch @ _LUMA).astype(np.uint8)
        planes = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        steps = self.extractor.preprocessing
        inputs = planes if self._session.dtype == np.uint8 else steps.normalise(planes)
        if self._channels_last:
            inputs = inputs.transpose(0, 2, 3, 1)
        output = self._session.run(inputs, self.output)
        if output.ndim not in (2, 3, 4) or len(output) != len(batch):
            raise ValueError(f"its output of shape {output.shape} is no vector for each picture")
        if output.ndim == 4 and not self._channels_last:
            output = output.transpose(0, 2, 3, 1)
        places = output.reshape(len(batch), -1, output.shape[-1])
        vectors: Matrix = places.mean(1, dtype=np.float32)
        return unit(vectors) if self.extractor.name == TRAINED else vectors  # as in training


def cores() -> int:
    """onnxruntime by itself would count the host's, also those that a container may not use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
