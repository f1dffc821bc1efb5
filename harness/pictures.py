"""Made-up pictures and videos, and ONNX backbones small enough to run in a test."""

from fractions import Fraction

import av
import numpy as np
import onnx
from onnx.helper import make_node
from PIL import Image

COLOURS = {"busy": (190, 70, 60), "free": (70, 110, 170)}
WIDTH = 48  # of the tiny backbone's vectors


def picture(label, rng, size=(48, 48)):
    """Blotches around the class's colour, large enough to outlast compression."""
    blotches = np.clip(rng.normal(COLOURS[label], 25, (4, 4, 3)), 0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize(size, Image.Resampling.NEAREST)


def write_folder(folder, count, rng):
    """A folder for each class. Returns the pictures' paths within it, in the order taken."""
    paths = []
    for number in range(count):
        label = str(rng.choice(list(COLOURS)))
        paths.append(f"{label}/frame{number}.png")
        (folder / label).mkdir(parents=True, exist_ok=True)
        picture(label, rng).save(folder / paths[-1])
    return paths


def tile(pictures, columns):
    """One frame of equal pictures, and the box of each."""
    width, height = pictures[0].size
    frame = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height))
    corners = [(n % columns * width, n // columns * height) for n in range(len(pictures))]
    for each, corner in zip(pictures, corners, strict=True):
        frame.paste(each, corner)
    return frame, [[left, top, left + width, top + height] for left, top in corners]


def write_video(path, frames, rate=10, key_every=10, **options):
    """H.264 without reordered frames, as cameras send it, unless `options` say otherwise."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=rate)
        stream.codec_context.options = {
            "preset": "veryfast",
            "crf": "18",
            "g": str(key_every),
            "bf": "0",
        } | options
        for number, frame in enumerate(frames):
            if number == 0:
                stream.codec_context.width, stream.codec_context.height = frame.size
            raw = av.VideoFrame.from_image(frame)
            raw.pts, raw.time_base = number, Fraction(1, rate)
            container.mux(stream.encode(raw))
        container.mux(stream.encode())
    return path


def write_model(path, nodes, shape, weights=None, dtype=onnx.TensorProto.FLOAT):
    """An ONNX file whose input is `x`, and whose output is that of its last node."""
    graph = onnx.helper.make_graph(
        nodes,
        "tiny",
        [onnx.helper.make_tensor_value_info("x", dtype, shape)],
        [onnx.helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [onnx.numpy_helper.from_array(np.float32(v), k) for k, v in (weights or {}).items()],
    )
    opsets = [onnx.helper.make_opsetid("", 13)]
    onnx.save(onnx.helper.make_model(graph, ir_version=7, opset_imports=opsets), path)
    return path


def pooling_nodes(source="x"):
    """From 3 × 16 × 16 to the mean of each colour in each of 4 × 4 cells."""
    return [
        make_node("AveragePool", [source], ["cells"], kernel_shape=[4, 4], strides=[4, 4]),
        make_node("Flatten", ["cells"], ["vectors"]),
    ]


def tiny_backbone(path, batch="batch"):
    return write_model(path, pooling_nodes(), [batch, 3, 16, 16])


def trainable_backbone(path, batch="batch", seed=0):
    """Two convolutions with random weights, from 3 × 16 × 16 to a map of 32 × 2 × 2."""
    rng = np.random.default_rng(seed)
    weights = {"a": rng.normal(0, 0.2, (16, 3, 4, 4)), "b": rng.normal(0, 0.1, (32, 16, 3, 3))}
    nodes = [
        make_node("Conv", ["x", "a"], ["edges"], strides=[4, 4]),
        make_node("Relu", ["edges"], ["positive"]),
        make_node("Conv", ["positive", "b"], ["maps"], strides=[2, 2], pads=[1, 1, 1, 1]),
    ]
    return write_model(path, nodes, [batch, 3, 16, 16], weights)
