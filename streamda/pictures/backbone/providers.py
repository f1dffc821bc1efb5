"""Running a model on a GPU or another of onnxruntime's providers, with the CPU in reserve."""

import logging
import os
import sys
from contextlib import redirect_stdout
from threading import Lock
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from streamda.model import graphs

# TensorRT and CoreML are used only by name. They compile for minutes, and for each batch size.
PREFERRED = ("CUDA", "MIGraphX", "ROCM", "OpenVINO", "CPU")
TOLERANCE = 0.1  # of the output's length. Half precision and int8 stay well within it.

log = logging.getLogger("streamda.pictures")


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
