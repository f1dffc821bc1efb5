import io
import json
import os
import pickle
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pytest

from streamda import Adapter, SourceModel
from streamda.dann.export import to_arrays, to_onnx
from streamda.dann.graph import INPUT, Graph
from streamda.dann.runtime import OnnxNetwork, open_session
from tests.dann.cameras import shifted

OLD_RUNTIME = """
import sys, numpy, onnxruntime
assert onnxruntime.__version__.startswith("1.17."), onnxruntime.__version__
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx")
rows = numpy.load(sys.argv[1] + "/rows.npy")
answers = [session.run(["probabilities"], {"features": part})[0] for part in (rows[:1], rows[1:])]
numpy.save(sys.argv[1] + "/answers.npy", numpy.concatenate(answers))
"""


@pytest.fixture(scope="module")
def rows(world):
    return shifted(world, 258, np.random.default_rng(3))[0]


@pytest.fixture(params=["source", "aligned", "open", "tuned"])
def predictor(request, model, rows):
    if request.param == "source":
        return model.predictor
    if request.param == "tuned":
        aligned = request.getfixturevalue("job").input.aligned
        return replace(aligned, kind="tuned", network=request.getfixturevalue("network"), share=0.7)
    setting = "open" if request.param == "open" else "closed"
    served = Adapter(model, setting=setting).partial_fit(rows).predictor
    assert served.kind == "aligned"
    return served


def exported(predictor):
    return to_onnx(predictor, range(len(predictor.bias)))


def answers(model, rows):
    return open_session(model).run(["probabilities"], {"features": rows})[0]


def test_an_export_answers_as_its_model_for_any_number_of_rows(predictor, rows):
    for batch in (rows[:1], rows[1:], np.zeros_like(rows[:2])):
        expected = predictor.probabilities(batch)
        assert answers(exported(predictor), batch) == pytest.approx(expected, abs=1e-4)


def test_an_export_is_valid_and_pinned_to_an_old_format(predictor):
    model = onnx.load_from_string(exported(predictor))
    onnx.checker.check_model(model, full_check=True)
    assert model.ir_version == 7
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 13)]
    assert [each.name for each in model.graph.input] == ["features"]


def test_an_old_runtime_gives_the_same_answers(predictor, rows, tmp_path):
    python = os.environ.get("STREAMDA_OLD_RUNTIME_PYTHON")
    if not python:
        pytest.skip("needs a Python with onnxruntime 1.17, named in STREAMDA_OLD_RUNTIME_PYTHON")
    (tmp_path / "model.onnx").write_bytes(exported(predictor))
    np.save(tmp_path / "rows.npy", rows)
    subprocess.run([python, "-I", "-c", OLD_RUNTIME, tmp_path], check=True)
    expected = predictor.probabilities(rows)
    assert np.load(tmp_path / "answers.npy") == pytest.approx(expected, abs=1e-4)


def test_features_far_from_zero_keep_their_digits(world):
    features, labels = world.draw(300, np.random.default_rng(4))
    model = SourceModel.fit(features + 30_000, labels)
    expected = model.predict_proba(features + 30_000)
    assert answers(exported(model.predictor), features + 30_000) == pytest.approx(
        expected, abs=1e-4
    )


def test_the_metadata_names_the_classes_and_the_version(model):
    classes = np.array(["vélo", 'a "b"', "c,d", "e\nf", "猫"])
    predictor = replace(model.predictor, version=12)
    export = to_onnx(predictor, classes, stream="gate-3", extractor=None)
    metadata = open_session(export).get_modelmeta().custom_metadata_map
    assert json.loads(metadata.pop("classes")) == classes.tolist()
    assert metadata == {"version": "12", "kind": "source", "stream": "gate-3"}


def test_plain_arrays_hold_an_affine_model_and_refuse_a_network(predictor, rows):
    classes = [*range(5), "unknown"][: len(predictor.bias)]
    if predictor.kind == "tuned":
        with pytest.raises(ValueError, match="export it as ONNX"):
            to_arrays(predictor, classes)
        return
    saved = np.load(io.BytesIO(to_arrays(predictor, classes)))
    odds = np.exp((rows - saved["centre"]) @ saved["weights"] + saved["bias"], dtype=float)
    expected = predictor.probabilities(rows)
    assert odds / odds.sum(1, keepdims=True) == pytest.approx(expected, abs=1e-4)
    assert list(map(str, saved["classes"])) == list(map(str, classes))


def test_networks_of_one_design_keep_their_own_weights(rows):
    def scaling(factor):
        graph = Graph(rows.shape[1])
        return OnnxNetwork(graph.finish(graph.apply("Mul", INPUT, factor), "logits", rows.shape[1]))

    double, triple = scaling(2), scaling(3)
    assert double.logits(rows) == pytest.approx(2 * rows)
    assert triple.logits(rows) == pytest.approx(3 * rows)


def test_a_network_survives_a_checkpoint_and_a_pipe(network, rows):
    for copy in (OnnxNetwork(network.onnx), pickle.loads(pickle.dumps(network))):
        assert np.array_equal(copy.logits(rows), network.logits(rows))
        assert copy.onnx == network.onnx


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_bytes_that_are_no_network_are_refused(content):
    with pytest.raises(ValueError, match="not an ONNX model"):
        OnnxNetwork(content)
