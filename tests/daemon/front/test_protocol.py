"""The Open Inference Protocol, as its usual clients speak it."""

import gzip
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.daemons import running_daemon
from streamda import Adapter, SourceModel, __version__
from tests.daemon.front.web import HTTP, INFER, binary, call, inference
from tests.daemon.requests import exported, record


@pytest.fixture
def triton():
    return pytest.importorskip("tritonclient.http", reason="needs the dev extra")


@pytest.fixture
def server(triton, daemon):
    with triton.InferenceServerClient(daemon.http_url.removeprefix("http://")) as server:
        yield server


def test_probabilities_agree_by_every_route(daemon, client, name, model, shifted):
    learned, rows, adapter = shifted.rows[:896], shifted.rows[896:], Adapter(model)
    for batch in np.split(learned, 7):
        answered = call(daemon, body=inference(name, batch))
        assert answered.output("labels").tolist() == adapter.predict(batch).tolist()
        adapter.partial_fit(batch)
        client.sync(name)
    assert record(client, name)["serving"] == adapter.status().serving == "aligned"
    only_asking = {"parameters": {"stream": name, "learn": False}}
    response = call(daemon, body=inference(name, rows) | only_asking)
    assert record(client, name)["rows"] == len(learned)
    client.control(name, "freeze")
    over_zeromq = client.predict(name, rows, probabilities=True)
    assert response.body["model_version"] == str(over_zeromq.model)
    assert response.output("confidence") == pytest.approx(over_zeromq.confidence, abs=1e-4)
    expected = adapter.predict_proba(rows)
    assert np.abs(expected - model.predict_proba(rows)).max() > 0.1
    routes = response.output("probabilities"), over_zeromq.probabilities
    for probabilities in *routes, exported(client, name, rows):
        np.testing.assert_allclose(probabilities, expected, atol=1e-4)


def test_tritonclient_reads_health_and_metadata(server, model):
    assert server.is_server_live() and server.is_server_ready()
    assert server.is_model_ready("named one") and not server.is_model_ready("other")
    about = {"name": "streamda", "version": __version__, "extensions": ["binary_tensor_data"]}
    assert server.get_server_metadata() == about
    described = server.get_model_metadata("source")
    assert described["inputs"] == [{"name": "rows", "datatype": "FP32", "shape": [-1, model.width]}]
    assert [(x["name"], x["datatype"], x["shape"]) for x in described["outputs"]] == [
        ("labels", "INT64", [-1]),
        ("confidence", "FP32", [-1]),
        ("probabilities", "FP32", [-1, len(model.classes)]),
    ]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize("datatype", ["FP32", "FP16", "FP64", "INT8"])
def test_tritonclient_infers(
    triton, server, daemon, client, name, shifted, compression, is_binary, datatype
):
    from tritonclient.utils import triton_to_np_dtype

    rows, refs = shifted.rows[:3, :8].astype(triton_to_np_dtype(datatype)), ["a.jpg", "ü", "c"]
    inputs = [triton.InferInput("refs", [3], "BYTES"), triton.InferInput("rows", [3, 8], datatype)]
    for tensor, values in zip(inputs, [np.array(refs, object), rows], strict=True):
        tensor.set_data_from_numpy(values, is_binary)
    wanted = [triton.InferRequestedOutput(x, False) for x in ("probabilities", "labels")]
    result = server.infer(
        "named one",
        inputs,
        outputs=None if is_binary else wanted,
        request_id="frame 7",
        parameters={"stream": name},
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    labels = [x.decode() if is_binary else x for x in result.as_numpy("labels")]
    assert labels == daemon.named.predict(rows).tolist()
    expected = daemon.named.predict_proba(rows)
    np.testing.assert_allclose(result.as_numpy("probabilities"), expected, atol=1e-4)
    classes = result.get_output("probabilities")["parameters"]["classes"]
    assert json.loads(classes) == daemon.named.classes.tolist()
    assert (result.as_numpy("confidence") is not None) == is_binary
    assert result.get_response()["id"] == "frame 7"
    assert sorted(client.refs(name)) == sorted(refs)


def test_tritonclient_raises_the_cause_of_a_refusal(triton, server):
    rows = triton.InferInput("rows", [1, 3], "FP32").set_data_from_numpy(np.ones((1, 3), "f4"))
    with pytest.raises(triton.InferenceServerException, match=r"\[400\] rows have 3 values"):
        server.infer("source", [rows], parameters={"stream": "narrow"})


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("size", [1, 1192])  # Before a large body, curl asks whether to go on.
def test_curl_infers(daemon, name, model, shifted, tmp_path, size):
    rows = shifted.rows[:size]
    body = inference(name, rows, data=rows.tolist())
    (file := tmp_path / "request.json").write_text(json.dumps(body, indent=2), "utf-8-sig")
    command = ["curl", "-fsS", "--noproxy", "*", "--expect100-timeout", "600", "-d", f"@{file}"]
    printed = subprocess.check_output([*command, daemon.http_url + INFER], timeout=60)
    assert json.loads(printed)["outputs"][0]["data"] == model.predict(rows).tolist()


@pytest.mark.parametrize("shape", [(0, -1), (-1,)])
def test_no_rows_and_a_bare_vector_are_answered(daemon, name, model, shape):
    rows = np.ones([model.width if size < 0 else size for size in shape])
    answered = call(daemon, body=inference(name, rows)).output("probabilities")
    assert answered.shape == (rows.size // model.width, len(model.classes))


def test_one_version_answers_the_largest_request(daemon, client, name, model, world, shifted):
    rows = world.draw(16_384, np.random.default_rng(0))[0] + shifted.rows.mean(0)
    response = call(daemon, INFER, *binary(name, rows))
    assert response.body["model_version"] == "0"
    np.testing.assert_allclose(
        response.output("probabilities"), model.predict_proba(rows), atol=1e-4
    )
    status = record(client, name)
    assert (status["rows"], status["serving"]) == (16_384, "aligned")


def test_requests_that_overfill_the_link_to_the_server_are_all_answered(tmp_path, rng):
    rows = rng.normal(size=(256, 1024)).astype(np.float32)
    SourceModel.fit(rows, (rows[:, 0] > 0).astype(int)).save(tmp_path / "source.sda")
    with running_daemon(tmp_path / "source.sda", *HTTP) as daemon, ThreadPoolExecutor(8) as pool:
        sizes = [256] + [64] * 7
        responses = pool.map(lambda n: call(daemon, INFER, *binary("gate", rows[:n])), sizes)
        for size, response in zip(sizes, responses, strict=True):
            assert response.output("probabilities").shape == (size, 2)


def test_a_bad_request_gets_the_protocols_error_and_changes_nothing(daemon, client, name, model):
    rows = np.ones((2, model.width), np.float32)
    good, (content, length) = inference(name, rows), binary(name, rows)
    late_nan = np.ones((5000, model.width), np.float32)
    late_nan[-1, 0] = np.nan
    zipped = {"Content-Encoding": "gzip"}

    def with_refs(*refs):
        tensor = {"name": "refs", "datatype": "BYTES", "shape": [len(refs)], "data": refs}
        return good | {"inputs": [*good["inputs"], tensor]}

    cases = [
        (404, "no source called 'other'", "/v2/models/other/infer", good),
        (404, "there is no POST", "/v2/models/source/versions/1/infer", good),
        (404, "there is no GET", INFER, None),
        (404, "there is no GET '/'", "/", None),
        (400, "not a valid inference", INFER, b""),
        (400, "not a valid inference", INFER, b'{"inputs": [], "x": ' + b"[" * 100_000),
        (400, "not a valid inference", INFER, b'{"inputs": [], "id": "\xff"}'),
        (400, "name the camera", INFER, {"inputs": good["inputs"]}),
        (400, "control character", INFER, inference("a\nb", rows)),
        (400, "limit is 256", INFER, inference("a" * 300, rows)),
        (400, 'named "rows"', INFER, inference(name, rows, name="input-0")),
        (400, 'named "rows"', INFER, good | {"inputs": good["inputs"] * 2}),
        (400, "Invalid enum value 'logits'", INFER, good | {"outputs": [{"name": "logits"}]}),
        (400, "one of the datatypes FP16", INFER, inference(name, rows, datatype="BYTES")),
        (400, "shape", INFER, inference(name, rows, shape=[-1, model.width])),
        (400, "shape", INFER, inference(name, rows, shape=[1, 2, model.width])),
        (400, "the payload has", INFER, inference(name, rows, shape=[3, model.width])),
        (400, "numbers of its shape", INFER, inference(name, rows, data=rows.T.tolist())),
        (400, "the payload has", INFER, inference(name, rows, parameters={})),
        (400, "numbers of its shape", INFER, inference(name, [["1"] * model.width])),
        (400, "1 refs for", INFER, with_refs("a")),
        (400, "a text for each row", INFER, with_refs(*["a" * 201] * len(rows))),
        (400, "too large for float32", INFER, inference(name, rows.astype(float) * 1e300)),
        (400, "the model takes", INFER, inference(name, rows[:, :3])),
        (400, "the model takes", INFER, *binary(name, np.ones((1, 1 << 20), np.float32))),
        (400, "row 5000", INFER, *binary(name, late_nan)),
        (400, "the payload has", INFER, content[:-1], length),
        (400, "the payload has", INFER, content + b"\0", length),
        (400, "the payload has", INFER, *binary(name, rows, datatype="FP64")),
        (400, "not a valid inference", INFER, content, dict.fromkeys(length, "many")),
        (400, "compression", INFER, b"no gzip at all", zipped),
        (413, "16,384 rows", INFER, inference(name, rows, shape=[10**12, model.width])),
        (413, "too many numbers", INFER, b'{"inputs": [{"data": [' + b"1," * 9_000_000),
        (413, "33 MiB", INFER, b"", {"Content-Length": 1 << 40}),
        (413, "33 MiB", INFER, gzip.compress(bytes(40 << 20), 1), zipped),
        (403, "web page", INFER, good, {"Origin": "https://example.com"}),
        (403, "web page", "/v2/models/source", None, {"Host": "example.com:8000"}),
    ]
    before = daemon.metric("streamda_rejected_messages_total")
    for status, cause, *request in cases:
        response = call(daemon, *request)
        assert response.status == status and cause in response.body["error"], (cause, response)
    assert call(daemon, "/v2/health/ready").status == 200
    assert name not in client.status()["streams"]
    assert daemon.metric("streamda_rejected_messages_total") == before + len(cases)
    assert "Traceback" not in daemon.log
