"""Reading a user's ONNX model: running it, and finding its last linear layer."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

MAX_BYTES = 2**31 - 1  # what one ONNX message can hold

_LINEAR = {"Gemm", "MatMul", "LinearClassifier"}
_AFTER_LINEAR = {
    *("Add", "Sub", "Mul", "Div", "BatchNormalization"),
    *("Identity", "Dropout", "Cast", "Flatten", "Reshape", "Squeeze"),
}
_DECIDING = {"Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "TopK"}
_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}


class Session:
    """A model with one input, which takes batches of any size even if its file fixes one."""

    def __init__(self, model: onnx.ModelProto, provider: str = "CPU") -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # its errors are raised, and need not be printed too
        name = f"{provider}ExecutionProvider"
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, [name], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors share no other base
            raise ValueError(f"onnxruntime cannot load it: {error}") from None
        if name not in self._session.get_providers():  # onnxruntime went on with the CPU
            raise ValueError("onnxruntime cannot start it; a driver or a library may be missing")
        self._session.disable_fallback()
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES:
            takes = ", ".join(f"{given.name} ({given.type})" for given in inputs)
            raise ValueError(f"it must take one input, of floats or bytes, but takes {takes}")
        self._input = inputs[0].name
        self.dtype = _INPUT_TYPES[inputs[0].type]
        self.shape = [size if isinstance(size, int) else None for size in inputs[0].shape]

    def run(self, batch: NDArray[Any], output: str) -> NDArray[Any]:
        batch = batch.astype(self.dtype, copy=False)
        if len(self.shape) == 1:  # as torch exports a layer that was shown a single vector
            return np.stack([self._run(row, output) for row in batch])
        if not self.shape or not (size := self.shape[0]):
            return self._run(batch, output)
        padded = np.resize(batch, (-(-len(batch) // size) * size, *batch.shape[1:]))
        answers = [self._run(padded[at : at + size], output) for at in range(0, len(batch), size)]
        return np.concatenate(answers)[: len(batch)]

    def _run(self, batch: NDArray[Any], output: str) -> NDArray[Any]:
        try:
            return np.asarray(self._session.run([output], {self._input: batch})[0])
        except Exception as error:
            raise ValueError(f"it fails on an input of shape {batch.shape}: {error}") from None


class LinearLayer(NamedTuple):
    node: onnx.NodeProto
    features: str  # the tensor that it takes
    scores: str  # the tensor that it gives, with its bias
    decides: bool  # whether a softmax or its like follows


def providers() -> list[str]:
    """Name the execution providers of this build of onnxruntime, such as CUDA and CPU."""
    return [x.removesuffix("ExecutionProvider") for x in onnxruntime.get_available_providers()]


def load(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over 2 GB, the limit for an ONNX model")
    try:
        model = onnx.load(path, format="protobuf")
    except DecodeError:
        model = onnx.ModelProto()
    except onnx.checker.ValidationError as error:
        raise ValueError(f"{path} lacks the file that holds its weights: {error}") from None
    if not model.graph.node:
        raise ValueError(
            f"{path} is damaged, or not an ONNX model; if it is a pickle, which can run any code "
            "as it loads, export it to ONNX"
        )
    return model


def config_file(path: Path, name: str) -> Path:
    """Locate a file beside a model. Hugging Face's repositories keep it above the folder onnx."""
    above = path.absolute().parent.name == "onnx" and not path.with_name(name).exists()
    return path.absolute().parent.with_name(name) if above else path.with_name(name)


def takes_pictures(model: onnx.ModelProto) -> bool:
    return any(len(given.type.tensor_type.shape.dim) == 4 for given in _inputs(model))


def last_linear_layer(model: onnx.ModelProto) -> LinearLayer | None:
    """Find the last layer with weights, if it is a linear one."""
    varying = {given.name for given in _inputs(model)}
    for node in model.graph.node:  # ONNX lists each node after those that feed it
        if varying.intersection(node.input) and node.op_type != "Shape":
            varying.update(node.output)
    nodes = [node for node in model.graph.node if varying.intersection(node.output)]
    weighted = [node for node in nodes if node.op_type in {*_LINEAR, "Conv"}]
    if not weighted or weighted[-1].op_type == "Conv":
        return None
    layer = weighted[-1]
    if varying.intersection(layer.input) != {layer.input[0]}:
        return None
    scores = layer.output[-1]
    # Follow the layer through its bias and its temperature, but not into a sigmoid's negation.
    while len(after := _takers(nodes, scores)) == 1 and after[0].op_type in _AFTER_LINEAR:
        others = varying.intersection(after[0].input) - {scores}
        if others or any(node.op_type == "Exp" for node in _takers(nodes, after[0].output[0])):
            break
        scores = after[0].output[0]
    decides = any(node.op_type in _DECIDING for node in _takers(nodes, scores))
    return LinearLayer(layer, layer.input[0], scores, decides)


def final_scores(model: onnx.ModelProto) -> str:
    """Name the model's first output, or the tensor before it if that is a softmax or its like."""
    scores: str = model.graph.output[0].name
    for node in reversed(model.graph.node):
        if scores in node.output and node.op_type in _DECIDING:
            scores = node.input[0]
    return scores


def class_table(model: onnx.ModelProto) -> list[Any] | None:
    """Return the list of classes in which the model looks up its answer, if it has one."""
    tables = {node.input[0] for node in model.graph.node if node.op_type == "ArrayFeatureExtractor"}
    found = (onnx.numpy_helper.to_array(t) for t in model.graph.initializer if t.name in tables)
    return next((classes.tolist() for classes in found), None)


def cut(
    model: onnx.ModelProto, outputs: Sequence[str], start: str | None = None
) -> onnx.ModelProto:
    """Keep the nodes that give `outputs`, from the model's input or from the matrix `start`.

    onnx.utils does this only for tensors whose shapes it can infer.
    """
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output) - {start}:
            nodes.append(node)
            needed.update(node.input)
    inputs = _inputs(model)
    if start is not None:
        float_type = inputs[0].type.tensor_type.elem_type
        if float_type == onnx.TensorProto.UINT8:
            float_type = onnx.TensorProto.FLOAT
        inputs = [onnx.helper.make_tensor_value_info(start, float_type, [1, None])]
    graph = onnx.helper.make_graph(
        nodes[::-1],
        model.graph.name,
        inputs,
        [onnx.helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(outputs)],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    return onnx.helper.make_model(
        graph,
        ir_version=max(model.ir_version, 4),  # before 4, weights had to be inputs too
        opset_imports=model.opset_import,
        functions=model.functions,
    )


def _takers(nodes: Sequence[onnx.NodeProto], tensor: str) -> list[onnx.NodeProto]:
    return [node for node in nodes if tensor in node.input and node.op_type != "Shape"]


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [given for given in model.graph.input if given.name not in weights]
