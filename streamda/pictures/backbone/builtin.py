"""A backbone that needs no download: edge directions and colours on a coarse grid.

It is a histogram of oriented gradients, written as convolutions. It suits a fixed camera, where a
state looks much the same each time, and knows nothing of objects that change their place or pose.
"""

import numpy as np
import onnx

from streamda.dann.graph import INPUT, Graph
from streamda.pictures.backbone.extractor import METADATA_KEY, Extractor
from streamda.pictures.backbone.preprocessing import Preprocessing

NAME, DIGEST = "builtin", "000000000001"  # A change to its vectors needs a new digest.
SIDE, CELL, DIRECTIONS = 32, 8, 8  # pixels of the input, pixels of a cell, and edge directions
COLOUR_WEIGHT = 0.02  # against edges; daylight changes a colour far more than an outline
INHIBITION = 0.275  # of all directions' responses, taken from each, so that an edge excites few
# Brightness, red, green, blue and yellow, each from a pixel's red, green and blue.
COLOURS = np.array([[1, 1, 1], [3, -3, 0], [-3, 3, 0], [-1.5, -1.5, 3], [1.5, 1.5, -3]]) / 3


def builtin() -> tuple[onnx.ModelProto, Extractor]:
    """Return the backbone's graph and its name."""
    (down, across), blur = np.mgrid[-2:3, -2:3], _bell(5, 0.9)
    angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False)[:, None, None, None]
    edges = (across * np.cos(angles) + down * np.sin(angles)) * blur * np.full((3, 1, 1), 1 / 3)
    filters = np.concatenate([edges, COLOUR_WEIGHT * COLOURS[:, :, None, None] * blur])
    rivalry = np.eye(channels := len(filters))
    rivalry[:DIRECTIONS, :DIRECTIONS] -= INHIBITION
    cell = np.tile(_bell(2 * CELL, CELL / 2), (channels, 1, 1, 1))

    graph, pads = Graph(3, SIDE, SIDE), [CELL // 2 + 2] * 4
    responses = graph.apply("Relu", graph.apply("Conv", INPUT, filters))
    winners = graph.apply("Relu", graph.apply("Conv", responses, rivalry[:, :, None, None]))
    cells = graph.apply("Conv", winners, cell, group=channels, strides=[CELL] * 2, pads=pads)
    vectors = graph.apply("Flatten", graph.apply("Sqrt", cells))
    width = channels * (SIDE // CELL) ** 2
    extractor = Extractor(NAME, DIGEST, False, Preprocessing((SIDE, SIDE), "unit"))
    content = graph.finish(vectors, "vectors", width, **{METADATA_KEY: str(extractor)})
    return onnx.load_from_string(content), extractor


def _bell(side: int, deviation: float) -> np.ndarray:
    """A square Gaussian kernel that sums to 1."""
    line = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / deviation) ** 2)
    return np.outer(line / line.sum(), line / line.sum())
