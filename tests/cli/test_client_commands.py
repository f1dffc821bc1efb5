import json
import os
import signal
import subprocess
import sys
from functools import partial
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from harness.daemons import dealer, running_daemon, wait_for
from streamda import Adapter, Client, SourceModel
from streamda.cli.main import app
from streamda.wire.routing import rank
from tests.client.scripted import unused_endpoint

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

CLASSES = np.array(["bike", "bus", "car", "person", "van"])
COLUMNS = [f"f{number}" for number in range(48)]


@pytest.fixture(scope="module")
def named_model(world):
    rows, labels = world.draw(600, np.random.default_rng(1))
    return SourceModel.fit(rows, CLASSES[labels], columns=COLUMNS, extractor="net-a")


@pytest.fixture(scope="module")
def endpoints(named_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "named.sda"
    named_model.save(path)
    with running_daemon(path) as one, running_daemon(path) as other:
        yield [one.endpoint, other.endpoint]


@pytest.fixture(scope="module")
def recording(world, tmp_path_factory):
    """A shifted camera's rows and labels, and a file with its columns in reverse order."""
    rows, labels = world.draw(400, np.random.default_rng(2))
    rows += 2 * (world.means[0] - world.means[1]).astype(np.float32)
    path = tmp_path_factory.mktemp("recording") / "gate.parquet"
    pd.DataFrame(rows, columns=COLUMNS).assign(label=CLASSES[labels]).iloc[:, ::-1].to_parquet(path)
    return rows, CLASSES[labels], path


@pytest.fixture
def streamda(endpoints):
    def run(*words, to=endpoints):
        flags = [word for endpoint in to for word in ("--to", endpoint)]
        words = [*map(str, words), *flags, "--timeout", "30"]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return run


def record(streamda, name, **to):
    return json.loads(streamda("status", name, "--json", **to))["streams"][name]


def test_send_matches_columns_by_name_and_only_scores_with_the_labels(
    streamda, recording, named_model
):
    rows, labels, path = recording
    adapter, answers = Adapter(named_model), []
    for batch in np.split(rows, 50):
        answers += list(adapter.predict(batch))
        adapter.partial_fit(batch)
    assert f"Accuracy {np.mean(answers == labels):.1%}" in streamda("send", path, "--stream", "a")
    status = record(streamda, "a")
    assert (status["rows"], status["labelled_rows"]) == (400, 0)


def test_send_passes_on_the_share_of_labels_that_is_asked_for(streamda, recording):
    said = streamda("send", recording[2], "--stream", "b", "--feedback", 0.25, "--batch", 100)
    told = record(streamda, "b")["labelled_rows"]
    assert 75 < told < 125
    assert f"{told} labels were sent" in said


def test_send_says_how_far_it_came_before_a_refusal(streamda, recording):
    with pytest.raises(ValueError, match=r"after 0 of 400 rows.*net-b"):
        streamda("send", recording[2], "--stream", "c", "--extractor", "net-b")


def is_seen_last(client, fleet):
    client.predict("both", [])
    return fleet.status("both")["streams"]["both"]["endpoint"] == client.endpoints[0]


def test_status_and_control_span_the_fleet(streamda, endpoints, recording):
    for endpoint in endpoints:
        with Client(endpoint, 30) as client:
            client.send("both", recording[0][:8])
            client.send(f"only {endpoint}", recording[0][:8])
    streams = json.loads(streamda("status", "--json"))["streams"]
    assert [streams[f"only {endpoint}"]["endpoint"] for endpoint in endpoints] == endpoints
    for endpoint in endpoints:  # each daemon takes its ages at its own moment, so the gap must grow
        with Client(endpoint, 30) as client, Client(endpoints, 30) as fleet:
            wait_for(partial(is_seen_last, client, fleet))

    streamda("stream", "freeze", "both")
    assert all(record(streamda, "both", to=[endpoint])["frozen"] for endpoint in endpoints)
    streamda("stream", "forget", "both")
    with pytest.raises(ValueError, match="no stream called 'both'"):
        streamda("status", "both")


def test_status_names_a_daemon_that_is_away_and_shows_the_rest(streamda, endpoints):
    away = unused_endpoint()
    report = json.loads(streamda("status", "--json", to=[away, *endpoints]))
    assert (list(report["unreachable"]), list(report["daemons"])) == ([away], endpoints)


def test_status_puts_a_stuck_camera_first_and_prints_names_as_they_are(
    streamda, endpoints, recording
):
    with Client(endpoints, 30) as client:
        client.send("[bold]fine", recording[0][:64])
        client.send("z[/red]", np.tile(recording[0][0], (300, 1)))
        client.sync()
    table = streamda("status")
    assert table.splitlines()[3].split()[:2] == ["z[/red]", "stuck"]
    assert "[bold]fine" in table


def test_status_ranks_a_blind_camera_first_and_the_rest_by_health(streamda, endpoints, world, rng):
    rows, noise = world.draw(256, rng)[0], rng.normal(size=(256, world.width))
    with Client(endpoints, 30) as client:
        client.send("a-clear", rows)
        client.send("b-grainy", rows + noise)
        client.send("c-covered", 1 + 3 * noise[0] + 0.1 * noise)
        client.sync()
    lines = [line.split()[:3] for line in streamda("status").splitlines()]
    ours = [line for line in lines if line and line[0] in ("a-clear", "b-grainy", "c-covered")]
    assert [name for name, *_ in ours] == ["c-covered", "b-grainy", "a-clear"]
    assert ours[0][1:] == ["blind", "0.00"]
    assert "confidence" in streamda("status", "a-clear")


def test_status_of_one_stream_gives_its_hours_and_its_events_newest_first(
    streamda, endpoints, recording
):
    with Client(endpoints, 30) as client:
        answers = client.predict("[/red]", recording[0]).labels
        client.sync()
        client.control("[/red]", "freeze")
    history = json.loads(streamda("status", "[/red]", "--json"))["history"]
    *_, earlier, latest = (each["reason"] for each in history["events"])
    assert sum(hour["answers"].get(str(answers[0]), 0) for hour in history["hours"]) == (
        answers.count(answers[0])
    )
    page = " ".join(streamda("status", "[/red]").split())
    assert page.startswith("[/red] ")
    assert "period rows changed health answers" in page
    assert earlier[:20] in page.partition("newest first")[2].partition(latest)[2]


def test_watch_keeps_printing_while_the_daemon_is_away_and_ends_on_ctrl_c():
    command = [sys.executable, "-m", "streamda", "status", "--watch", "--json"]
    command += ["--to", unused_endpoint(), "--timeout", "0.1"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job does not
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as watcher:
        lines = [watcher.stdout.readline() for _ in range(2)]
        watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0
    assert all("no answer" in json.loads(line)["error"] for line in lines)


def test_send_names_the_rows_by_the_files_refs(streamda, endpoints, recording, tmp_path):
    refs = [f"gate/{row}.jpg" for row in range(40)]
    np.savez(tmp_path / "named.npz", features=recording[0][:40], refs=refs)
    streamda("send", tmp_path / "named.npz", "--stream", "named")
    with Client(endpoints, 30) as client:
        assert set() < set(client.refs("named")) <= set(refs)


def test_both_kinds_of_export_answer_as_the_frozen_stream_does(
    streamda, endpoints, recording, tmp_path
):
    rows, _, path = recording
    streamda("send", path, "--stream", "e", "--batch", 50)
    streamda("stream", "freeze", "e")
    for _ in range(2):  # An export may replace an earlier one.
        assert "the aligned model" in streamda("export", "e", "-o", tmp_path / "e.onnx")
        streamda("export", "e", "-o", tmp_path / "e.npz")
    with Client(rank(endpoints, "e")[0], 30) as client:
        served = client.predict("e", rows)
        current = (tmp_path / "e.onnx").read_bytes()
        assert client.export("e", have=current) == client.export("e", have=b"stale")
    with dealer(client.endpoints[0]) as socket:
        request = {"v": 1, "op": "export", "stream": "e", "have": sha256(current).hexdigest()}
        socket.send_multipart([json.dumps(request).encode(), b""])
        header, payload = socket.recv_multipart()
    assert (json.loads(header)["model"], payload) == (served.model, b"")

    session = onnxruntime.InferenceSession(tmp_path / "e.onnx")
    (probabilities,) = session.run(None, {"features": rows})
    np.testing.assert_allclose(probabilities.max(1), served.confidence, atol=1e-4)
    arrays = np.load(tmp_path / "e.npz")
    logits = (rows - arrays["centre"]) @ arrays["weights"] + arrays["bias"]
    assert arrays["classes"][logits.argmax(1)].tolist() == served.labels
    assert sorted(file.name for file in tmp_path.iterdir()) == ["e.npz", "e.onnx"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("data.npz", "may hold data"),
        ("model.sda", "end the name in"),
        ("resnet.onnx", "may hold"),
    ],
)
def test_an_export_that_fails_leaves_the_file_as_it_was(streamda, tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"precious")
    with pytest.raises(ValueError, match=cause):
        streamda("export", "missing", "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes() == b"precious"
