"""The daemon as a camera sees it, through a real socket."""

import io
import json
import shutil
import subprocess
from functools import partial
from hashlib import sha256
from socket import create_connection
from urllib.parse import urlsplit
from uuid import uuid4

import numpy as np
import pytest
import zmq
from scipy.special import softmax

from harness.daemons import running_daemon
from harness.synthetic import Camera
from streamda import Adapter, Client, SourceModel
from streamda.dann.runtime import open_session
from streamda.wire.messages import Refusal
from tests.daemon.requests import exported, record


@pytest.fixture(scope="module")
def daemon(world, tmp_path_factory):
    features, labels = world.draw(1500, np.random.default_rng(1))
    model = SourceModel.fit(features, labels, extractor="resnet")
    model.save(path := tmp_path_factory.mktemp("serving") / "source.sda")
    with running_daemon(path) as daemon:
        daemon.model = model
        yield daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.endpoint, timeout=60) as client:
        yield client


@pytest.fixture
def name():
    return uuid4().hex


@pytest.fixture
def camera(world):
    """Rows and labels of a camera that is offset from the source."""
    rows, labels = world.draw(1200, np.random.default_rng(2))
    return rows + 0.8 * (world.means[0] - world.means[1]).astype(np.float32), labels


@pytest.fixture
def ask(daemon):
    """Send one hand-made request through a REQ socket, and return the reply."""
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.connect(daemon.endpoint)

        def ask(rows, **fields):
            header = {"v": 1, "op": "predict", "shape": rows.shape, "dtype": rows.dtype.name}
            socket.send_multipart([json.dumps(header | fields).encode(), rows.tobytes()])
            reply, payload = socket.recv_multipart()
            return json.loads(reply) | {"payload": payload}

        yield ask


@pytest.mark.parametrize("size", [1, 8, 700])
def test_replies_equal_those_of_an_offline_adapter(daemon, client, name, camera, size):
    in_runs = np.lexsort((camera[1], np.arange(1200) // 100))
    adapter, rows = Adapter(daemon.model), camera[0][in_runs][: 400 * size]
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        reply = client.predict(name, batch)
        assert reply.labels == adapter.predict(batch).tolist()
        assert reply.confidence == pytest.approx(adapter.predict_proba(batch).max(1), abs=1e-5)
        assert reply.model == adapter.status().version
        adapter.partial_fit(batch)
        client.sync(name)
    assert adapter.status().serving == "aligned"


def test_a_recording_sent_as_fast_as_replies_come_loses_no_row(client, name, world):
    rows, _ = world.draw(12_000, np.random.default_rng(3))
    for batch in np.split(rows, 60):
        client.predict(name, batch)
    found = record(client, name)
    assert (found["rows"], found["rows_answered"], found["rows_skipped"]) == (12_000, 12_000, 0)


def test_labelled_rows_are_scored(daemon, client, name, camera):
    rows, labels = camera
    client.send(name, rows[:30])
    client.send(name, rows[30:60], [None, *labels[31:60]])
    found = record(client, name)
    assert found["labelled_rows"] == 29
    adapter = Adapter(daemon.model).partial_fit(rows[:60], [None] * 31 + labels[31:60].tolist())
    assert found["frozen_accuracy"] == pytest.approx(adapter.status().frozen_accuracy)


@pytest.mark.parametrize(
    ("code", "rows", "fields"),
    [
        ("not_finite", np.full((1, 48), np.nan, np.float32), {}),
        ("not_finite", np.r_[np.ones((2, 48)), np.full((1, 48), -np.inf)].astype("f4"), {}),
        ("not_finite", np.full((1, 48), 1e300), {}),
        ("wrong_width", np.ones((2, 47), np.float32), {}),
        ("wrong_extractor", np.ones((2, 48), np.float32), {"extractor": "clip"}),
        ("bad_labels", np.ones((2, 48), np.float32), {"labels": [0, "cat"]}),
        ("bad_version", np.ones((2, 48), np.float32), {"v": 2}),
    ],
)
def test_a_refused_message_is_counted_and_changes_nothing(
    daemon, client, ask, name, camera, code, rows, fields
):
    client.predict(name, camera[0][:50])
    before = record(client, name)
    counted = daemon.metric("streamda_rejected_messages_total", code=code)

    for stream in (name, f"new-{name}"):
        reply = ask(rows, stream=stream, id=7, **fields)
        assert (reply["ok"], reply["id"], reply["error"]["code"]) == (False, 7, code)

    assert daemon.metric("streamda_rejected_messages_total", code=code) == counted + 2
    assert f"new-{name}" not in client.status()["streams"]
    after = record(client, name)
    assert after.pop("last_seen_seconds") > before.pop("last_seen_seconds")
    assert after == before


def test_extreme_but_finite_rows_are_answered_and_leave_the_stream_sound(client, ask, name, camera):
    rng = np.random.default_rng(4)
    for rows in (
        rng.uniform(65_000, 65_504, (40, 48)).astype(np.float16),
        rng.integers(0, 256, (40, 48), dtype=np.uint8),
        np.zeros((40, 48), np.float32),
        np.full((1, 48), 3e38, np.float32),
        np.full((3, 48), -3e38, np.float32),
        np.zeros((0, 48), np.float32),
        camera[0],
    ):
        reply = ask(rows, stream=name, extractor="resnet")
        assert len(reply["labels"]) == len(rows)
        assert all(0 < confidence <= 1 for confidence in reply["confidence"])
        client.sync(name)
    assert record(client, name)["error"] is None


def test_unnamed_rows_of_another_extractor_are_reported_and_not_adapted_to(
    daemon, client, name, world
):
    rng = np.random.default_rng(5)
    rows = world.draw(600, rng)[0] @ np.linalg.qr(rng.normal(size=(48, 48)))[0]
    client.send(name, rows)
    found = record(client, name)
    assert (found["feed"], found["serving"]) == ("foreign", "source")
    assert daemon.metric("streamda_feed_foreign", stream=name) == 1


def test_a_retry_is_answered_again_but_learned_once(client, ask, name, camera):
    rows = camera[0]
    for sender, seq in [("a", 0), ("a", 0), ("a", 1), ("b", 0), ("a", 0), ("a", 1)]:
        assert len(ask(rows[:5], stream=name, client=sender, seq=seq)["labels"]) == 5
    assert record(client, name)["rows"] == 15


def test_learn_is_acknowledged_only_when_it_has_an_id(daemon, name, camera):
    header = {"v": 1, "op": "learn", "stream": name, "shape": [1, 48], "dtype": "float32"}
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 60_000
        socket.connect(daemon.endpoint)
        for fields in ({}, {"id": 0}):
            hop = [b"proxy", b""]
            socket.send_multipart([*hop, json.dumps(header | fields).encode(), camera[0][0]])
        *envelope, reply, payload = socket.recv_multipart()
    assert (envelope, json.loads(reply), payload) == (hop, {"v": 1, "ok": True, "id": 0}, b"")


def test_commands_on_a_stream_that_is_not_there_create_none(client, name):
    client.sync(name)
    for command in (client.status, client.export, lambda name: client.control(name, "forget")):
        with pytest.raises(Refusal) as refusal:
            command(name)
        assert refusal.value.code == "unknown_stream"
    assert name not in client.status()["streams"]


@pytest.mark.parametrize("size", [1, 257])
def test_both_exports_answer_as_the_frozen_stream_does(client, name, camera, size):
    client.send(name, camera[0][:900])
    assert record(client, name)["serving"] == "aligned"
    client.control(name, "freeze")
    rows = camera[0][900 : 900 + size]
    reply = client.predict(name, rows, probabilities=True)
    arrays = np.load(io.BytesIO(client.export(name, "arrays").content))
    plain = softmax((rows - arrays["centre"]) @ arrays["weights"] + arrays["bias"], axis=1)
    for probabilities in (exported(client, name, rows), plain):
        assert probabilities.argmax(1).tolist() == reply.labels
        assert probabilities.max(1) == pytest.approx(reply.confidence, abs=1e-4)
        assert probabilities == pytest.approx(reply.probabilities, abs=1e-4)


@pytest.mark.parametrize("size", [0, 1, 7, 16_400])  # the last takes two messages
def test_probabilities_come_on_request(daemon, client, name, camera, size):
    rows = np.resize(camera[0], (size, daemon.model.width))
    client.predict(name, rows[:1])
    client.control(name, "freeze")
    labels, confidence, version = answer = client.predict(name, rows, probabilities=True)
    assert answer.classes == daemon.model.classes.tolist()
    np.testing.assert_allclose(answer.probabilities, daemon.model.predict_proba(rows), atol=1e-4)
    assert answer.probabilities.shape == (size, len(answer.classes))
    plain = client.predict(name, rows)
    assert (plain.labels, plain.model, plain.probabilities) == (labels, version, None)
    assert plain.confidence == pytest.approx(confidence, abs=1e-5)


def test_a_reply_holds_no_probabilities_unless_they_were_asked_for(ask, name, camera):
    reply = ask(camera[0][:3], stream=name)
    assert reply.keys() == {"v", "ok", "labels", "confidence", "model", "payload"}
    assert reply["payload"] == b""


def test_a_stream_that_is_learning_answers_as_the_export_of_that_version(client, name, camera):
    in_runs, versions = camera[0][np.lexsort((camera[1], np.arange(1200) // 100))], set()
    for rows in np.split(in_runs[:400], np.cumsum([1, 15] * 24)):
        client.sync()
        export, reply = client.export(name) if versions else None, client.predict(name, rows)
        versions.add(reply.model)
        if export:
            probabilities = open_session(export.content).run(None, {"features": rows})[0]
            assert reply.model == export.model
            assert reply.labels == probabilities.argmax(1).tolist()
            assert reply.confidence == pytest.approx(probabilities.max(1), abs=1e-4)
    assert len(versions) > 5


@pytest.mark.parametrize("format", ["onnx", "arrays"])
def test_an_export_is_sent_only_to_a_device_that_lacks_it(client, ask, name, camera, format):
    client.predict(name, camera[0][:1])
    have = sha256(client.export(name, format).content).hexdigest()
    export = partial(ask, camera[0][:0], op="export", stream=name, format=format, have=have)
    assert export()["payload"] == b""
    client.send(name, camera[0])
    client.sync(name)
    assert export()["payload"] == client.export(name, format).content


def test_each_decision_is_logged_once_but_for_routine_refreshes(daemon, client, name, camera):
    for batch in np.split(camera[0], 10):
        client.predict(name, batch)
        client.sync(name)
    client.control(name, "freeze")
    decisions = record(client, name)["decisions"]
    logged = [event for event in daemon.events("decision") if event["stream"] == name]
    _, *routine = (each["number"] for each in decisions if each["kind"] == "refresh")
    assert len(routine) > 2
    others = [each["number"] for each in decisions if each["number"] not in routine]
    assert [event["number"] for event in logged] == others
    assert decisions[-1].items() <= logged[-1].items()


def test_metrics_agree_with_status_and_pass_promtool(daemon, client, camera):
    name = 'lobby "ü" \\ {x}'
    client.predict(name, *camera)
    found = record(client, name)
    own = {each.name: each for each in daemon.samples() if each.labels.get("stream") == name}
    assert len(own) >= 30
    assert own["streamda_rows_total"].value == 1200
    assert own["streamda_alignment_refreshes_total"].value == found["refreshes"] > 0
    assert own["streamda_tdas"].value == found["tdas"]
    assert own["streamda_model_info"].labels["serving"] == found["serving"]
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=daemon.scrape(), capture_output=True, text=True
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


def test_probes_pass_and_other_paths_are_not_found(daemon):
    assert [daemon.probe(path) for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]


def test_observe_only_answers_with_the_source_model(model, model_path, camera):
    rows = camera[0]
    with running_daemon(model_path, "--observe-only") as daemon, Client(daemon.endpoint, 60) as c:
        c.send("gate", rows)
        assert record(c, "gate")["agreement"] < 1
        reply = c.predict("gate", rows)
    assert (reply.labels, reply.model) == (model.predict(rows).tolist(), 0)


def test_an_open_stream_says_unknown_from_its_first_reply(model, model_path, camera):
    rows = camera[0]
    expected = Adapter(model, setting="open").predict(rows).tolist()
    assert "unknown" in expected
    with running_daemon(model_path, "--setting", "open") as daemon:
        with Client(daemon.endpoint, 60) as client:
            assert client.predict("gate", rows).labels == expected
            client.send("gate", rows[:2], ["unknown", 0])
            assert record(client, "gate")["labelled_rows"] == 2
            assert exported(client, "gate", rows).shape == (len(rows), len(model.classes) + 1)
        counted = daemon.metric("streamda_unknown_rows_total")
    assert counted == expected.count("unknown")


def test_a_reset_acknowledges_a_change_of_scene_until_the_next(daemon, client, name, world):
    def change_scene(camera, start):
        for number in range(start, start + 60):
            client.send(name, camera.batch(number, moved=number >= start + 40))
        return record(client, name)

    def pages():
        alarms = daemon.metric("streamda_drift_events_total", stream=name)
        return bool(alarms) and not daemon.metric("streamda_drift_acknowledged", stream=name)

    camera = Camera(world, 0, seed=0)
    assert change_scene(camera, 0)["drift_age_seconds"] is not None
    assert pages()
    client.control(name, "reset")
    assert record(client, name)["drift_age_seconds"] is None
    assert not pages()
    assert change_scene(camera, 60)["drift_age_seconds"] is not None
    assert pages()


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_head_gets_the_headers_and_no_body(daemon, path):
    url = urlsplit(daemon.metrics_url)
    with create_connection((url.hostname, url.port), timeout=60) as web:
        web.sendall(f"HEAD {path} HTTP/1.0\r\n\r\n".encode())
        headers, _, body = web.makefile("rb").read().partition(b"\r\n\r\n")
    assert headers.startswith(b"HTTP/1.0 200") and b"Content-Type: text/plain" in headers
    assert body == b""


def test_a_reset_does_not_count_rows_that_were_only_gathering_as_skipped(client, name, camera):
    client.send(name, camera[0][:3])
    client.control(name, "reset")
    assert record(client, name)["rows_skipped"] == 0
