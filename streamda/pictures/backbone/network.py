"""Runs an ONNX image model on pictures, on a GPU if there is one, with the CPU in reserve."""

import logging
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from streamda.arrays import Matrix
from streamda.model import graphs
from streamda.model.scores import unit
from streamda.pictures import raw
from streamda.pictures.backbone.extractor import TRAINED, Extractor

# TensorRT and CoreML are used only by name. They compile for minutes, and for each batch size.
PREFERRED = ("CUDA", "MIGraphX", "ROCM", "OpenVINO", "CPU")
TOLERANCE = 0.1  # of the output's length. Half precision and int8 stay well within it.

log = logging.getLogger("streamda.pictures")
# Pictures in one call of the model. Fewer cost more for each, and more only take memory.
LEAST_BATCH, BATCH = 4, 16
POOLED_OUTPUTS = ("pooler_output", "image_embeds")
FEWEST_GREYS = 4  # A raw frame that is scaled to fewer levels shows nothing.

_FLAT = (
    "A raw frame is one flat grey in the model's range of values. Fit the model on this camera's "
    "frames too, or with another --range."
)
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


class Runner:
    """Runs a model on the provider that STREAMDA_PROVIDER names, or on the best one installed.

    If that provider cannot load the model, raises an error, or does not give the CPU's answer to
    the first batch, the CPU takes over for good, and `provider_failure` says why.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._cpu, self._is_checked, self._lock = graphs.Session(model), False, Lock()
        installed = {name.lower(): name for name in graphs.providers()}
        wanted = os.environ.get("STREAMDA_PROVIDER", "").removesuffix("ExecutionProvider")
        wanted = wanted or next(name for name in PREFERRED if name.lower() in installed)
        self.provider = installed.get(wanted.lower(), wanted)
        self.provider_failure: str | None = None
        if wanted.lower() not in installed:
            self._fall_back(f"this onnxruntime has only {', '.join(installed.values())}")
        elif self.provider != "CPU":
            import onnxruntime  # after `graphs`, which turns telemetry off

            # Without this, it misses the CUDA libraries that come with torch.
            if self.provider in ("CUDA", "Tensorrt") and hasattr(onnxruntime, "preload_dlls"):
                with redirect_stdout(sys.stderr):
                    onnxruntime.preload_dlls()
            try:
                self._session = graphs.Session(model, self.provider)
            except ValueError as error:
                self._fall_back(error)

    def _run(self, batch: NDArray[Any], output: str) -> NDArray[Any]:
        with self._lock:  # A device takes one batch at a time.
            try:
                if self.provider != "CPU":
                    found = self._session.run(batch, output).astype(np.float32)
                    expected = found if self._is_checked else self._cpu.run(batch, output)
                    if not np.linalg.norm(found - expected) <= TOLERANCE * np.linalg.norm(found):
                        raise ValueError("its vectors are not finite, or differ from the CPU's")
                    self._is_checked = True
                    return found
            except ValueError as error:
                self._fall_back(error)
        return self._cpu.run(batch, output)

    def _fall_back(self, cause: object) -> None:
        self.provider_failure = f"{self.provider} failed: {' '.join(str(cause).split())[:300]}"
        self.provider = "CPU"
        log.warning("%s. The backbone runs on the CPU instead.", self.provider_failure.rstrip("."))


class Backbone(Runner):
    """Gives one vector for each picture. A feature map or a row of tokens is averaged.

    `extractor` is the one asked for, with the size and the pixel type that the model fixes. A
    model that ends in a softmax or its like is always cut before its last linear layer.
    """

    def __init__(self, model: onnx.ModelProto, extractor: Extractor, path: Path = Path()) -> None:
        self.path = path  # of the model's file, if it has one
        outputs = [output.name for output in model.graph.output]
        self.output = next((name for name in POOLED_OUTPUTS if name in outputs), outputs[0])
        layer = graphs.last_linear_layer(model)
        if cut := extractor.cut or bool(layer and layer.decides):
            if not layer:
                raise ValueError("it gives class scores, and has no last dense layer to cut off")
            self.output, model = layer.features, graphs.cut(model, [layer.features])
        super().__init__(model)
        self._has_warned = False
        # A share of the pictures for each core is a tenth faster than all cores on each layer.
        self._pool = ThreadPoolExecutor(cores())

        shape, steps = self._cpu.shape, extractor.preprocessing
        if len(shape) != 4 or not {shape[1], shape[3]} & {1, 3}:
            raise ValueError(f"it must take a batch of RGB or grey pictures, but takes {shape}")
        self._channels_last = shape[1] not in (1, 3)
        height, width, self._channels = shape[1:] if self._channels_last else [*shape[2:], shape[1]]
        size = width or steps.size[0], height or steps.size[1]
        pixels = "raw" if self._cpu.dtype == np.uint8 else steps.pixels
        self._steps = replace(steps, size=size, pixels=pixels)
        self.extractor = replace(extractor, cut=cut, preprocessing=self._steps)
        noise = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
        self.width = self.embed([noise]).shape[1]

    def resize(self, picture: Image.Image) -> NDArray[np.uint8]:
        """Resize a decoded picture to the input's size, as height × width × 3 bytes."""
        pixels = self._steps.resize(picture)
        is_flat = raw.is_raw(picture) and np.ptp(pixels) < FEWEST_GREYS
        if is_flat and not self._has_warned and not (self._steps.range and 0 < pixels.max() < 255):
            self._has_warned = True
            log.warning(_FLAT)
        return pixels

    def embed(self, resized: Sequence[NDArray[np.uint8]]) -> Matrix:
        """Return the vectors of what `resize` gave."""
        shares = cores() if self.provider == "CPU" else 1
        size = min(max(-(-len(resized) // shares), LEAST_BATCH), BATCH)
        batches = [resized[at : at + size] for at in range(0, len(resized), size)]
        return np.concatenate(list(self._pool.map(self._embed, batches)))

    def _embed(self, pictures: Sequence[NDArray[np.uint8]]) -> Matrix:
        batch = np.stack(pictures)
        if self._channels == 1:
            batch = np.rint(batch @ _LUMA).astype(np.uint8)
        planes = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        inputs = planes if self._cpu.dtype == np.uint8 else self._steps.normalise(planes)
        output = self._run(np.moveaxis(inputs, 1, 3 if self._channels_last else 1), self.output)
        if output.ndim not in (2, 3, 4) or len(output) != len(batch):
            raise ValueError(f"its output of shape {output.shape} is no vector for each picture")
        if output.ndim == 4 and not self._channels_last:
            output = np.moveaxis(output, 1, 3)
        vectors: Matrix = output.reshape(len(batch), -1, output.shape[-1]).mean(1, np.float32)
        return unit(vectors) if self.extractor.name == TRAINED else vectors  # as in training


def cores() -> int:
    """The number of cores that this process may use. onnxruntime would count all the host's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
