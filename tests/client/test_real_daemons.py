import json
import signal
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
import zmq

from harness import failover
from harness.daemons import running_daemon, wait_for
from harness.links import Link
from streamda import Client, SourceModel
from streamda.client import connection
from streamda.wire import keys
from streamda.wire.messages import Refusal


def test_killing_one_of_three_daemons_loses_no_reply_and_disturbs_no_other_stream(
    model_path, world
):
    cameras = failover.run(
        model_path, world, "killed", cameras_each=2, messages=10, interval=0.01, timeout=20
    )
    assert [camera.lost for camera in cameras] == [0] * 6
    half = 10 * failover.ROWS
    assert [(c.rows_home, c.rows_elsewhere) for c in cameras if c.orphan] == [(0, half)] * 2
    assert [(c.rows_home, c.rows_elsewhere) for c in cameras if not c.orphan] == [(2 * half, 0)] * 4


def test_a_client_that_was_sent_garbage_connects_again(model_path, monkeypatch):
    def answers():
        with suppress(TimeoutError):
            return client.predict("gate", np.ones((1, width), np.float32))

    monkeypatch.setattr(connection, "SILENCE_SECONDS", 2)
    width = SourceModel.load(model_path).width
    with (
        running_daemon(model_path) as daemon,
        closing(Link(int(daemon.endpoint.rpartition(":")[2]))) as link,
        Client(f"tcp://127.0.0.1:{link.port}", 1) as client,
    ):
        wait_for(answers)
        link.fault = "damaged"
        assert not any(answers() for _ in range(3))

        link.fault = None
        assert wait_for(answers, 30)


@pytest.fixture(scope="module")
def locked(model_path, tmp_path_factory):
    """A daemon with keys, and a function that connects to it with the named one."""
    folder = tmp_path_factory.mktemp("keys")
    keys.create(folder, "daemon", "daemon")
    keys.create(folder, "operator", "operator")
    keys.create(folder, "gate", "camera", ["gate", "slow"])
    keys.create(folder / "elsewhere", "late", "camera", ["late"])
    with running_daemon(model_path, "--keys", folder) as daemon:

        def connect(name, timeout=20):
            key, server_key = folder / f"{name}.key_secret", folder / "daemon.key"
            return Client(daemon.endpoint, timeout, key=key, server_key=server_key)

        yield daemon, folder, connect


def test_a_key_reaches_its_own_stream_and_refusals_come_through(locked, model, world):
    *_, connect = locked
    rows, _ = world.draw(8, np.random.default_rng(0))
    with connect("gate") as client:
        assert client.predict("gate", rows).labels == model.predict(rows).tolist()
        with pytest.raises(Refusal, match="rows have 3 values"):
            client.predict("gate", rows[:, :3])
        client.send("lobby", rows)
    assert (client.dropped, client.last_refusal.code) == (8, "forbidden")


def test_a_client_without_keys_is_told_of_the_handshake(locked):
    daemon, *_ = locked
    with Client(daemon.endpoint, 1) as client, pytest.raises(TimeoutError, match="handshake"):
        client.status()


def test_a_key_that_was_turned_away_works_once_it_is_admitted(locked):
    def is_admitted():
        try:
            return client.status()
        except TimeoutError:
            return False

    daemon, folder, connect = locked
    with connect("elsewhere/late", timeout=1) as client:
        client.send("late", np.ones(48))
        with pytest.raises(TimeoutError, match="does not admit this key"):
            client.status()
        wait_for(lambda: keys.read(folder / "elsewhere/late.key").public_key in daemon.log)
        (folder / "elsewhere/late.key").rename(folder / "late.key")
        assert list(wait_for(is_admitted)["streams"]) == ["late"]
        assert client.dropped == 0


def test_a_camera_cannot_take_over_another_peers_connection(locked):
    def connect(name):
        socket = stack.enter_context(context.socket(zmq.DEALER))
        socket.routing_id, socket.linger = b"same", 0
        keys.secure_client(socket, folder / f"{name}.key_secret", folder / "daemon.key")
        socket.connect(daemon.endpoint)
        return socket

    def answered(socket, seconds):
        socket.send_multipart([b'{"v": 1, "op": "sync"}', b""])
        return bool(socket.poll(1000 * seconds)) and json.loads(socket.recv_multipart()[0])["ok"]

    daemon, folder, _ = locked
    with zmq.Context() as context, ExitStack() as stack:
        operator = connect("operator")
        assert answered(operator, 30)
        assert not answered(connect("gate"), 1)
        assert answered(operator, 30)


def test_rows_retried_after_a_time_out_are_learned_once(locked, world):
    daemon, _, connect = locked
    rows, _ = world.draw(8, np.random.default_rng(0))
    with connect("gate", timeout=1) as client:
        client.sync(timeout=20)
        daemon.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(2):
                with pytest.raises(TimeoutError):
                    client.predict("slow", rows)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        client.sync(timeout=20)
    assert daemon.metric("streamda_rows_total", stream="slow") == 8
