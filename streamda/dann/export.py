"""A stream's model as a file that an edge device can run without streamda."""

import io
import json
from collections.abc import Iterable

import numpy as np

from streamda.dann.graph import INPUT, Graph
from streamda.model.predictor import Predictor


def to_onnx(predictor: Predictor, classes: Iterable[object], **metadata: object) -> bytes:
    """Return a self-contained ONNX model, from raw `features` to `probabilities`.

    Its metadata holds `classes` (a JSON list, in the order of the columns), `version`, `kind`,
    and as text whatever else is given and is not None.
    """
    width, outputs = predictor.weights.shape
    graph = Graph(width)
    # Folding the centre into the bias would cost float32 its digits on features far from zero.
    centred = graph.apply("Sub", INPUT, predictor.centre)
    logits = graph.affine(centred, predictor.weights, predictor.bias)
    if predictor.network is not None:
        tuned = graph.include(predictor.network.onnx, prefix="tuned/")
        tuned = graph.apply("Mul", tuned, predictor.share)
        logits = graph.apply("Add", graph.apply("Mul", logits, 1 - predictor.share), tuned)
    return graph.finish(
        graph.apply("Softmax", logits, axis=1),
        "probabilities",
        outputs,
        classes=json.dumps(list(classes), default=np.generic.item),
        version=str(predictor.version),
        kind=predictor.kind,
        **{key: str(value) for key, value in metadata.items() if value is not None},
    )


def to_arrays(predictor: Predictor, classes: Iterable[object]) -> bytes:
    """Return an .npz file, for softmax((features - centre) @ weights + bias) without ONNX."""
    if predictor.network is not None:
        raise ValueError(
            "this stream is served by a tuned network, which plain weight arrays cannot hold; "
            "export it as ONNX, or turn tuning off to keep every model affine"
        )
    file = io.BytesIO()
    np.savez(
        file,
        centre=predictor.centre.astype(np.float32),
        weights=predictor.weights.astype(np.float32),
        bias=predictor.bias.astype(np.float32),
        classes=np.array(list(classes)),
        version=predictor.version,
    )
    return file.getvalue()
