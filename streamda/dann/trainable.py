"""A convolutional network in ONNX as a torch module, whose trained weights go back into the ONNX.

So a backbone needs no second definition in torch, and no export after training. Batch norm keeps
its statistics, which suits batches that are small or that mix cameras.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from streamda.model.graphs import Session

REFUSAL = "streamda trains plain convolutional networks. Fit with --no-train, since this backbone"
FIXED_SHARE = 0.25  # of the layers, the first: edges and colours are the same for every task
SMALL_MAP = 4  # places; up to here, one matrix product is twice as fast as torch's convolution


def _padded(maps: Tensor, pads: list[int], value: float = 0) -> Tensor:
    top, left, bottom, right = pads
    return functional.pad(maps, (left, right, top, bottom), value=value)


def _convolve(
    maps: Tensor, weights: Tensor, bias: Tensor | None = None, *, group: int = 1, **given: Any
) -> Tensor:
    pads, strides = given.get("pads", [0] * 4), given.get("strides", [1, 1])
    dilations, (height, width) = given.get("dilations", [1, 1]), weights.shape[2:]
    if maps[0, 0].numel() <= SMALL_MAP * strides[0] * strides[1] and group == max(dilations) == 1:
        patches = _padded(maps, pads).unfold(2, height, strides[0]).unfold(3, width, strides[1])
        patches, weights = patches.permute(0, 2, 3, 4, 5, 1), weights.permute(0, 2, 3, 1)
        return functional.linear(patches.flatten(3), weights.flatten(1), bias).permute(0, 3, 1, 2)
    if pads[:2] != pads[2:]:
        maps, pads = _padded(maps, pads), [0] * 4
    return functional.conv2d(maps, weights, bias, strides, pads[:2], dilations, group)


def _max_pool(maps: Tensor, kernel_shape: list[int], **given: Any) -> Tensor:
    maps = _padded(maps, given.get("pads", [0] * 4), -torch.inf)
    strides, rounds_up = given.get("strides", 1), bool(given.get("ceil_mode"))
    return functional.max_pool2d(maps, kernel_shape, strides, ceil_mode=rounds_up)


# Each takes a node's inputs in order, and its attributes by name.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Conv": _convolve,
    "MaxPool": _max_pool,
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": torch.div,
    "Relu": torch.relu,
    "Clip": torch.clamp,
    "Sigmoid": torch.sigmoid,
    "HardSwish": functional.hardswish,
    "HardSigmoid": lambda values, alpha=0.2, beta=0.5: (alpha * values + beta).clamp(0, 1),
    "Identity": lambda values: values,
    "Flatten": lambda values, axis=1: values.flatten(axis),
    "Reshape": lambda values, shape, **given: values.flatten(1),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ReduceMean": lambda maps, axes, keepdims=1, **given: maps.mean((2, 3), bool(keepdims)),
    "GlobalAveragePool": lambda maps: maps.mean((2, 3), keepdim=True),
    "BatchNormalization": lambda maps, scale, bias, mean, variance, **given: functional.batch_norm(
        maps, mean, variance, scale, bias, eps=given.get("epsilon", 1e-5)
    ),
}


def _tensors(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Return a graph's weights by name. Some exporters keep them in Constant nodes."""
    constants = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    return {tensor.name: tensor for tensor in graph.initializer} | constants


class Trainable(nn.Module):
    """Computes the model's first output.

    Each trained weight is kept in units of its filter's typical size, so that one learning rate
    suits all of them, whatever batch norm was folded into them.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        graph, tensors = model.graph, _tensors(model.graph)
        self._nodes = [node for node in graph.node if node.op_type != "Constant"]
        if unknown := sorted({node.op_type for node in self._nodes} - set(OPERATORS)):
            raise ValueError(f"{REFUSAL} uses {', '.join(unknown)}")
        self._input = next(given.name for given in graph.input if given.name not in tensors)
        self._output, self._names = graph.output[0].name, list(tensors)
        layers = [node for node in self._nodes if node.op_type == "Conv"]
        trained = {name for n in layers[int(FIXED_SHARE * len(layers)) :] for name in n.input}
        self.values, self.units = nn.ParameterList(), nn.ParameterList()
        for name, tensor in tensors.items():
            value, unit = torch.tensor(numpy_helper.to_array(tensor)), torch.tensor(1)
            if value.ndim == 4:
                value = value.contiguous(memory_format=torch.channels_last)
            if name in trained and value.ndim > 1:
                unit = value.square().mean(list(range(1, value.ndim)), keepdim=True).sqrt() + 1e-8
                value = value / unit
            self.values.append(nn.Parameter(value, requires_grad=name in trained))
            self.units.append(nn.Parameter(unit, requires_grad=False))

    def weights(self) -> dict[str, Tensor]:
        return {n: v * u for n, v, u in zip(self._names, self.values, self.units, strict=True)}

    def forward(self, pixels: Tensor) -> Tensor:
        found = self.weights()
        found[self._input] = pixels.contiguous(memory_format=torch.channels_last)
        for node in self._nodes:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            inputs = map(found.get, node.input)
            found[node.output[0]] = OPERATORS[node.op_type](*inputs, **attributes)
        return found[self._output]

    def check(self, model: onnx.ModelProto, pixels: Tensor) -> None:
        """Compare the module's output with ONNX's, since `OPERATORS` know only usual options."""
        with suppress(RuntimeError, TypeError, ValueError):
            expected = Session(model).run(pixels.numpy(), self._output)
            if np.allclose(self(pixels), expected, atol=1e-2 * expected.std()):
                return
        raise ValueError(f"{REFUSAL} takes another input than RGB floats, or has an unusual layer")

    def write_into(self, model: onnx.ModelProto) -> None:
        """Replace the weights of the model that this module was made from."""
        weights = self.weights()
        for name, tensor in _tensors(model.graph).items():
            tensor.CopyFrom(numpy_helper.from_array(weights[name].detach().numpy(), tensor.name))
