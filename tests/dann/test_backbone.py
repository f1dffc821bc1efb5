"""Training from ONNX to ONNX, on a network with the layers of ResNets and MobileNets."""

from io import BytesIO

import numpy as np
import onnx
import pytest

from streamda.dann.job import BackboneJob, Examples
from streamda.dann.trainer import run
from streamda.model.graphs import Session

torch = pytest.importorskip("torch", reason="needs the train extra")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def exported(*last_layers):
    nn, content = torch.nn, BytesIO()
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU6(), nn.BatchNorm2d(8), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.Hardswish(), nn.Conv2d(8, 16, 3, 2, 1), nn.SiLU()),
        *(*last_layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(network.eval(), torch.zeros(1, 3, 16, 16), content, dynamo=False, **names)
    return content.getvalue()


@pytest.fixture
def job(rng):
    """The upper or the lower half of each picture is the brighter one."""
    labels, pixels = np.arange(64) % 2, rng.integers(0, 120, (64, 16, 16, 3), np.uint8)
    pixels[labels == 0, :8] += 120
    pixels[labels == 1, 8:] += 120
    statistics = np.float32([[0.5] * 3, [0.25] * 3])
    return BackboneJob(exported(), statistics, Examples(pixels, labels, 0 * labels), 40, False, 0)


def separation(graph, job):
    """The distance between the classes' mean directions, as onnxruntime computes them."""
    pixels, labels, *_ = job.examples
    inputs = (pixels.transpose(0, 3, 1, 2) / 255 - 0.5) / 0.25
    vectors = Session(onnx.load_from_string(graph)).run(inputs, "y")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.linalg.norm(vectors[labels == 0].mean(0) - vectors[labels == 1].mean(0))


def test_the_trained_weights_reach_the_onnx(job):
    assert separation(run(job), job) > 2 * separation(job.graph, job)


def test_weights_in_constant_nodes_are_trained_too(job):
    graph = (model := onnx.load_from_string(job.graph)).graph
    for tensor in graph.initializer:
        graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    del graph.initializer[:]
    trained = run(job._replace(graph=model.SerializeToString()))
    assert separation(trained, job) > 2 * separation(job.graph, job)


@pytest.mark.parametrize(("allowed", "quantised"), [(0.5, True), (-0.5, False)])
def test_int8_is_kept_only_if_it_costs_little(job, monkeypatch, allowed, quantised):
    monkeypatch.setattr("streamda.dann.backbone.INT8_COST", allowed)
    assert (b"QuantizeLinear" in run(job._replace(int8=True))) == quantised


def test_a_layer_that_torch_would_compute_differently_is_refused(job):
    graph = exported(torch.nn.MaxPool2d(2, 1, 1, dilation=2))
    with pytest.raises(ValueError, match="unusual layer"):
        run(job._replace(graph=graph))
