"""A small builder of ONNX graphs that old runtimes can load."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from streamda.arrays import Matrix, Vector

# onnx's own defaults follow its newest release, which no runtime in the field can load.
IR_VERSION = 7
OPSET = 13
INPUT = "features"


class Graph:
    """A chain of operators from `features`: any number of float32 rows, each of this shape."""

    def __init__(self, *shape: int) -> None:
        self._shape = shape
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def apply(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node and name its result. An input is an earlier result's name, or numbers."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def affine(self, rows: str, weights: Matrix, bias: Vector) -> str:
        return self.apply("Gemm", rows, weights, bias)

    def include(self, model: bytes, prefix: str) -> str:
        """Run another model on this graph's input, and name its result."""
        graph = onnx.compose.add_prefix(onnx.load_from_string(model), prefix).graph
        self._nodes.append(helper.make_node("Identity", [INPUT], [graph.input[0].name]))
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        return str(graph.output[0].name)

    def finish(self, result: str, name: str, columns: int, **metadata: str) -> bytes:
        """Return the serialised model, whose one output is `result` under the given name."""
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [result], [name])],
            "streamda",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", *self._shape])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", columns])],
            self._constants,
        )
        opset = helper.make_opsetid("", OPSET)
        model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[opset])
        model.producer_name = "streamda"  # By this, `export` knows a file that it may replace.
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _constant(self, values: ArrayLike) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name
