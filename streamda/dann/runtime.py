"""Tuned networks, served by onnxruntime."""

import os
from functools import lru_cache

import numpy as np
from google.protobuf.message import DecodeError
from onnx import helper, load_from_string, numpy_helper

from streamda.arrays import Matrix
from streamda.dann.graph import INPUT

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read at import, and is on by default

import onnxruntime


class OnnxNetwork:
    """An ONNX model from raw features to logits. Immutable, picklable and safe across threads.

    A session costs about 4 ms to open and 4 MB to keep, too much to have one for each of a
    thousand streams or to reopen them in turn. So a network is split into its weights and a
    skeleton that takes them as inputs, and all networks of one design share a single session.
    """

    def __init__(self, onnx: bytes) -> None:
        try:
            model = load_from_string(onnx)
        except DecodeError as error:
            raise ValueError("the tuned network is not an ONNX model") from error
        graph = model.graph
        if [each.name for each in graph.input] != [INPUT]:
            raise ValueError(f"the tuned network is not an ONNX model of `{INPUT}`")
        self._weights = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        graph.input.extend(
            helper.make_tensor_value_info(each.name, each.data_type, [None] * len(each.dims))
            for each in graph.initializer
        )
        del graph.initializer[:]
        self._skeleton: bytes = model.SerializeToString()

    @property
    def onnx(self) -> bytes:
        """The serialised model. It is rebuilt each time, so that the weights are held only once."""
        model = load_from_string(self._skeleton)
        del model.graph.input[1:]
        model.graph.initializer.extend(
            numpy_helper.from_array(values, name) for name, values in self._weights.items()
        )
        return bytes(model.SerializeToString())

    def logits(self, rows: Matrix) -> Matrix:
        inputs = {INPUT: np.asarray(rows, np.float32), **self._weights}
        logits: Matrix = _shared_session(self._skeleton).run(None, inputs)[0]
        return logits


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    """Open a session on the caller's thread, since the default pool spins a core between calls."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # an arena never returns what one large batch took
    options.enable_mem_pattern = False  # a pattern is kept for every batch size ever seen
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


_shared_session = lru_cache(maxsize=16)(open_session)
