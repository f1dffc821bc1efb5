"""A backbone that needs no download: edge directions and colours on a coarse grid.

It is a histogram of oriented gradients, written as convolutions. It suits a fixed camera, where a
state looks much the same each time, and knows nothing of objects that change their place or pose.
"""

from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from streamda.files.outputs import replacing
from streamda.pictures.backbone.extractor import Extractor
from streamda.pictures.backbone.hub import METADATA_KEY
from streamda.pictures.backbone.preprocessing import Preprocessing
from streamda.pictures.cache import cache_folder

NAME = "builtin"
SIDE, CELL, DIRECTIONS = 32, 8, 8  # pixels of the input, pixels of a cell, and edge directions
COLOUR_WEIGHT = 0.02  # against edges; daylight changes a colour far more than an outline
INHIBITION = 0.275  # of all directions' responses, taken from each, so that an edge excites few
# Brightness, red, green, blue and yellow, each from a pixel's red, green and blue.
COLOURS = np.array([[1, 1, 1], [3, -3, 0], [-3, 3, 0], [-1.5, -1.5, 3], [1.5, 1.5, -3]]) / 3


@cache
def builtin() -> tuple[onnx.ModelProto, Extractor]:
    """The graph and its name. Any change to the graph needs a new digest."""
    down, across = np.mgrid[-2:3, -2:3]
    blur = _bell(5, 0.9)
    angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False)[:, None, None, None]
    edges = (across * np.cos(angles) + down * np.sin(angles)) * blur * np.full((3, 1, 1), 1 / 3)
    filters = np.concatenate([edges, COLOUR_WEIGHT * COLOURS[:, :, None, None] * blur])
    channels = len(filters)
    rivalry = np.eye(channels)
    rivalry[:DIRECTIONS, :DIRECTIONS] -= INHIBITION
    weights = {
        "filters": filters,
        "rivalry": rivalry[:, :, None, None],
        "cell": np.tile(_bell(2 * CELL, CELL / 2), (channels, 1, 1, 1)),
    }
    pooling = {"group": channels, "strides": [CELL] * 2, "pads": [CELL // 2 + 2] * 4}
    nodes = [
        helper.make_node("Conv", ["pixels", "filters"], ["signed"]),
        helper.make_node("Relu", ["signed"], ["responses"]),
        helper.make_node("Conv", ["responses", "rivalry"], ["contested"]),
        helper.make_node("Relu", ["contested"], ["winners"]),
        helper.make_node("Conv", ["winners", "cell"], ["cells"], **pooling),  # type: ignore[arg-type]
        helper.make_node("Sqrt", ["cells"], ["damped"]),
        helper.make_node("Flatten", ["damped"], ["vectors"]),
    ]
    graph = helper.make_graph(
        nodes,
        NAME,
        [helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["n", 3, SIDE, SIDE])],
        [helper.make_empty_tensor_value_info("vectors")],
        [numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items()],
    )
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    extractor = Extractor(NAME, "000000000001", False, Preprocessing((SIDE, SIDE), "unit"))
    helper.set_model_props(model, {METADATA_KEY: str(extractor)})
    return model, extractor


def saved() -> Path:
    """The graph as a file in the cache, where exported backbones are too."""
    model, extractor = builtin()
    if not (path := cache_folder() / "backbones" / f"{NAME}-{extractor.digest}.onnx").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(model.SerializeToString())
    return path


def _bell(side: int, deviation: float) -> np.ndarray:
    """A square Gaussian kernel that sums to 1."""
    line = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / deviation) ** 2)
    return np.outer(line / line.sum(), line / line.sum())
