"""Cameras that send too much, fall silent, or are too many."""

import json
import resource
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from harness.daemons import running_daemon, wait_for
from streamda import Client
from streamda.wire.messages import Refusal
from tests.daemon import rigged
from tests.daemon.requests import record

MAX_STREAMS, QUEUE_MEGABYTES, FEW_FILES, STALE_SECONDS = 40, 3, 128, 1


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def daemon(model_path, state):
    flags = ["--max-streams", MAX_STREAMS, "--queue-memory", QUEUE_MEGABYTES]
    flags += ["--stale-after", STALE_SECONDS, "--checkpoint-every", 0.5]
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (FEW_FILES, usual[1]))
    with ExitStack() as stack:
        try:
            started = running_daemon(model_path, *flags, state=state, program=rigged.PROGRAM)
            daemon = stack.enter_context(started)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, usual)
        yield daemon


@pytest.fixture
def client(daemon):
    with Client(daemon.endpoint, timeout=60) as client:
        yield client
        for name in client.status()["streams"]:
            client.control(name, "forget")


@pytest.fixture
def connect(daemon):
    with zmq.Context() as context, ExitStack() as sockets:

        def connect():
            socket = sockets.enter_context(context.socket(zmq.DEALER))
            socket.linger, socket.rcvtimeo = 0, 60_000
            socket.connect(daemon.endpoint)
            return socket

        yield connect


def series(daemon, name):
    return {each.name for each in daemon.samples() if each.labels.get("stream") == name}


def test_a_camera_at_ten_times_capacity_costs_a_quiet_one_nothing(daemon, client, world):
    rng = np.random.default_rng(0)
    flood, _ = world.draw(2 * rigged.ROWS_A_SECOND, rng)
    quiet, _ = world.draw(160, rng)
    room = QUEUE_MEGABYTES * 1e6 / (4 * world.width + 1024)
    for rows in np.split(quiet, 20):
        client.predict("loud", flood)
        assert len(client.predict("quiet", rows).labels) == 8
        client.sync("quiet")
        assert daemon.metric("streamda_queued_rows") <= room

    found, loud = record(client, "quiet"), record(client, "loud")
    assert (found["rows"], found["rows_skipped"]) == (160, 0)
    assert found["rows_learned"] >= 128
    assert loud["rows"] + loud["rows_skipped"] == loud["rows_answered"] == 20 * len(flood)
    assert loud["rows_skipped"] > loud["rows"] > 0
    assert daemon.metric("streamda_rows_skipped_total", stream="loud") == loud["rows_skipped"]


def test_replies_do_not_wait_for_the_learner(daemon, client, world):
    rows, _ = world.draw(4000, np.random.default_rng(1))
    learner = daemon.processes()["learner"]
    learner.suspend()
    try:
        for _ in range(10):
            assert len(client.predict("loud", rows).labels) == len(rows)
            assert len(client.predict("quiet", rows[:1]).labels) == 1
    finally:
        learner.resume()
    assert record(client, "quiet")["rows"] == 10


def test_a_silent_camera_shows_its_age_and_a_retired_one_leaves_nothing(
    daemon, client, world, state
):
    rows, _ = world.draw(600, np.random.default_rng(2))
    client.send("roof", rows)
    wait_for(lambda: client.predict("roof", rows[:0]) and "streamda_tdas" in series(daemon, "roof"))

    wait_for(lambda: "streamda_tdas" not in series(daemon, "roof"))
    gauges = {name for name in series(daemon, "roof") if not name.endswith("_total")}
    lasting = "last_seen_timestamp_seconds learning_stopped labels rows_to_review source_info"
    lasting += " audit_labels audit_loss"
    assert gauges == {f"streamda_{name}" for name in lasting.split()}
    assert daemon.metric("streamda_rows_total", stream="roof") == 600
    assert record(client, "roof")["last_seen_seconds"] >= 1

    wait_for(lambda: list(state.rglob("roof*.state")))
    client.control("roof", "forget")
    assert not series(daemon, "roof")
    assert not list(state.rglob("roof*"))
    client.send("roof", rows[:3])
    assert record(client, "roof")["rows"] == daemon.metric("streamda_rows_total") == 3


def test_made_up_names_stop_at_the_limit_and_known_streams_go_on(daemon, client, connect, world):
    rows, _ = world.draw(1, np.random.default_rng(3))
    known = ["gate", *(f"x{number}" for number in range(MAX_STREAMS - 1))]
    for name in known:
        client.predict(name, rows, [0])  # with a label, a stream never has to make room
    counted = daemon.metric("streamda_rejected_messages_total", code="too_many_streams")
    client.sync()
    socket, codes = connect(), []
    header = {"v": 1, "op": "predict", "shape": rows.shape, "dtype": "float32"}
    for start in range(0, 10_000, 100):
        for number in range(start, start + 100):
            socket.send_multipart([json.dumps(header | {"stream": f"x{number}"}).encode(), rows])
        replies = [json.loads(socket.recv_multipart()[0]) for _ in range(100)]
        codes += [reply["error"]["code"] for reply in replies if not reply["ok"]]

    assert codes == ["too_many_streams"] * (10_001 - MAX_STREAMS)
    assert len(client.status()["streams"]) == daemon.metric("streamda_streams") == MAX_STREAMS
    assert daemon.metric("streamda_rejected_messages_total", code=codes[0]) == counted + len(codes)
    assert len(daemon.events("refused")) < 5
    assert client.predict("gate", rows).labels
    with pytest.raises(Refusal, match=f"holds {MAX_STREAMS} streams.*--max-streams"):
        client.predict("lobby", rows)
    client.control("x0", "forget")
    assert client.predict("lobby", rows).labels


def test_more_cameras_connect_than_the_soft_limit_on_open_files(connect):
    sockets = [connect() for _ in range(FEW_FILES + 20)]
    for socket in sockets:
        socket.send_multipart([b'{"v": 1, "op": "sync"}', b""])
    assert all(json.loads(socket.recv_multipart()[0])["ok"] for socket in sockets)


def test_long_silent_streams_that_have_learned_nothing_make_room(daemon, client, world, state):
    rows, labels = world.draw(600, np.random.default_rng(4))
    client.send("learned", rows)
    client.send("labelled", rows[:1], labels[:1])
    client.send("frozen", rows[:1])
    client.control("frozen", "freeze")
    typos = [f"typo{number}" for number in range(MAX_STREAMS - 3)]
    for name in typos:
        client.send(name, rows[:1])
    client.sync()
    wait_for(lambda: len(list(state.rglob("*.state"))) == MAX_STREAMS)
    wait_for(lambda: record(client, typos[-1])["last_seen_seconds"] > STALE_SECONDS)

    cameras = [name.replace("typo", "camera") for name in typos]
    for name in cameras:
        client.predict(name, rows[:100])
        client.sync()
    with pytest.raises(Refusal, match="its limit"):
        client.predict("one too many", rows[:1])
    streams = client.status()["streams"]
    assert set(streams) == {"learned", "labelled", "frozen", *cameras}
    assert {streams[name]["rows_answered"] for name in cameras} == {100}
    assert not list(state.rglob("typo*"))


def test_forget_takes_many_names_and_an_unknown_one_spares_the_rest(daemon, client, streamda):
    for name in "abcd":
        client.predict(name, np.ones((1, 48)))
    status, out, err = streamda("stream", "forget", "a", "typo", "b", "c", "--to", daemon.endpoint)
    assert (status, out.count("forgotten"), list(client.status()["streams"])) == (1, 3, ["d"])
    assert "no stream called 'typo'" in err
