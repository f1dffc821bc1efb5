"""MobileNetV2 as an ONNX model with random weights, on which its speed does not depend.

The layers are those of table 2 in Sandler et al. (2018), with batch normalisation folded in.
"""

import numpy as np
import onnx
from onnx.helper import make_node

from harness.pictures import write_model

SIDE = 224
# Each stage has an expansion factor, its channels, its number of blocks and its first stride.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def write_mobilenet(path, classes=2):
    """The model takes a batch of RGB pictures as bytes, and gives class scores."""
    rng, nodes, weights = np.random.default_rng(0), [], {"zero": 0, "six": 6}

    def add(kind, *inputs, **attributes):
        nodes.append(make_node(kind, inputs, [f"node{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolve(x, before, after, side=1, stride=1, groups=1):
        shape, kernel, bias = (
            (after, before // groups, side, side),
            f"w{len(nodes)}",
            f"b{len(nodes)}",
        )
        weights[kernel] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights[bias] = rng.normal(0, 0.1, after)
        pads = [side // 2] * 4
        return add("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads, group=groups)

    def relu6(x):
        return add("Clip", x, "zero", "six")

    x = add("Cast", add("Transpose", "x", perm=[0, 3, 1, 2]), to=onnx.TensorProto.FLOAT)
    x, channels = relu6(convolve(x, 3, 32, 3, 2)), 32
    for factor, width, blocks, first_stride in STAGES:
        for block in range(blocks):
            wide, stride = factor * channels, 1 if block else first_stride
            inner = relu6(convolve(x, channels, wide)) if factor > 1 else x
            inner = convolve(relu6(convolve(inner, wide, wide, 3, stride, wide)), wide, width)
            x, channels = add("Add", x, inner) if block else inner, width
    x = add("GlobalAveragePool", relu6(convolve(x, channels, 1280)))
    add("Flatten", convolve(x, 1280, classes))
    return write_model(path, nodes, ["batch", SIDE, SIDE, 3], weights, onnx.TensorProto.UINT8)
