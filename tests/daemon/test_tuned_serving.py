"""Tuning in a running daemon: the trainer's process, a cluster, and a promoted network."""

import json
import os
import sys

import numpy as np
import pytest
import zmq

from harness.daemons import running_daemon, wait_for
from streamda import Client
from streamda.dann.graph import INPUT, Graph
from streamda.extras import torch_installed
from streamda.wire.messages import Refusal
from tests.daemon import rigged
from tests.daemon.requests import exported, record

PATIENCE = 900  # the trainer gives way on a busy machine
TUNING = ("--tune-every", 3600, "--tune-time-limit", PATIENCE, "--tune-cpu-share", 1)
HIDE_TORCH = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""

needs_torch = pytest.mark.skipif(not torch_installed(), reason="needs the train extra")


@pytest.fixture
def draw(world):
    """Each call gives new rows of a camera that is offset from the source, and their labels."""
    rng, shift = np.random.default_rng(0), 0.8 * (world.means[0] - world.means[1])

    def draw(count):
        rows, labels = world.draw(count, rng)
        return (rows + shift).astype(np.float32), labels

    return draw


@pytest.fixture
def without_torch(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_TORCH)
    return {"PYTHONPATH": os.fspath(tmp_path)}


def verdict(client, draw):
    """Feed the stream until the guard has judged a candidate. Returns its status."""
    for _ in range(100):
        found = record(client, "gate")
        if found["promotions"] + found["refusals"]:
            return found
        client.send("gate", *draw(128))
    pytest.fail(f"no candidate was judged: {found}")


def has_torch(process):
    return any("libtorch" in each.path for each in process.memory_maps())


def reconnect(endpoint, rows, times):
    """Each time a new connection, one request and its reply. Returns the models that answered."""
    header = {"v": 1, "op": "predict", "stream": "gate", "shape": rows.shape, "dtype": "float32"}
    models = set()
    with zmq.Context() as context:
        for _ in range(times):
            with context.socket(zmq.REQ) as socket:
                socket.linger, socket.rcvtimeo = 0, 60_000
                socket.connect(endpoint)
                socket.send_multipart([json.dumps(header).encode(), rows])
                models.add(json.loads(socket.recv_multipart()[0])["model"])
    return models


@needs_torch
@pytest.mark.skipif(sys.platform != "linux", reason="reads the libraries that a process has loaded")
def test_replies_outlast_reconnects_and_a_killed_trainer_and_only_the_trainer_has_torch(
    model_path, draw
):
    with running_daemon(model_path, *TUNING) as daemon, Client(daemon.endpoint, 60) as client:
        client.send("gate", draw(600)[0])
        version = record(client, "gate")["version"]
        client.control("gate", "tune")
        trainer = wait_for(lambda: daemon.processes().get("trainer"))
        trainer.suspend()

        server, no_rows = daemon.processes()["server"], draw(0)[0]
        reconnect(daemon.endpoint, no_rows, 100)
        memory, files = server.memory_info().rss, server.num_fds()
        assert reconnect(daemon.endpoint, no_rows, 1000) == {version}
        assert server.memory_info().rss < memory + 1e6
        wait_for(lambda: server.num_fds() <= files)
        assert record(client, "gate")["tuning"] == "training"

        trainer.kill()
        wait_for(lambda: daemon.metric("streamda_tunings_total", outcome="failed"))
        assert client.predict("gate", draw(1)[0]).model == version

        client.control("gate", "tune")
        wait_for(lambda: daemon.events("tuning finished"), PATIENCE)
        verdict(client, draw)
        assert daemon.metric("streamda_tunings_total") == 2
        loaded = {job for job, process in daemon.processes().items() if has_torch(process)}
        assert loaded == {"trainer"}


def test_without_torch_the_daemon_adapts_and_says_how_to_turn_tuning_on(
    model_path, draw, without_torch
):
    with (
        running_daemon(model_path, *TUNING, env=without_torch) as daemon,
        Client(daemon.endpoint, timeout=60) as client,
    ):
        client.send("gate", draw(600)[0])
        assert record(client, "gate")["serving"] == "aligned"
        assert " 'torch>=" in client.status()["daemon"]["tuning"]
        with pytest.raises(Refusal, match="install torch"):
            client.control("gate", "tune")


@needs_torch
def test_a_daemon_without_torch_is_tuned_on_schedule_by_a_cluster(model_path, draw, without_torch):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        flags = *TUNING, "--tune-every", 1, "--dask", cluster.scheduler_address
        with (
            running_daemon(model_path, *flags, env=without_torch) as daemon,
            Client(daemon.endpoint, timeout=60) as client,
        ):
            client.send("gate", draw(600)[0])
            wait_for(lambda: daemon.metric("streamda_tunings_total") or in_shadow(client), PATIENCE)
            assert not daemon.events("tuning failed")
            assert "trainer" not in daemon.processes()


def in_shadow(client):
    return record(client, "gate")["in_shadow"]


def test_a_promoted_network_answers_is_exported_and_outlasts_a_restart(
    model, model_path, world, tmp_path
):
    # On one side of a plane the classes swap names, which no affine model can follow.
    rng, normal = np.random.default_rng(1), world.axes[:, -1:].astype(np.float32)
    source = model.predictor

    def draw(count):
        rows, labels = world.draw(count, rng)
        swapped = ((rows - source.centre) @ normal)[:, 0] > 0
        return rows, np.where(swapped, (labels + 1) % world.classes, labels)

    graph = Graph(model.width)
    centred = graph.apply("Sub", INPUT, source.centre)
    plain = graph.affine(centred, source.weights, source.bias)
    swapped = graph.affine(centred, np.roll(source.weights, 1, 1), np.roll(source.bias, 1))
    side = graph.apply("Greater", graph.apply("MatMul", centred, normal), 0)
    logits = graph.apply("Where", side, swapped, plain)
    (network := tmp_path / "network").write_bytes(graph.finish(logits, "logits", world.classes))

    state, env, (rows, labels) = tmp_path / "state", {"NETWORK": os.fspath(network)}, draw(257)
    with (
        running_daemon(model_path, *TUNING, state=state, env=env, program=rigged.PROGRAM) as daemon,
        Client(daemon.endpoint, timeout=60) as client,
    ):
        client.send("gate", *draw(600))
        client.sync()
        client.control("gate", "tune")
        wait_for(lambda: in_shadow(client))  # so that it is always judged on the same rows
        assert verdict(client, draw)["serving"] == "tuned"
        assert daemon.metric("streamda_tunings_total", outcome="promoted") == 1
        client.send("gate", *draw(1024))
        client.sync()
        client.control("gate", "freeze")
        reply = client.predict("gate", rows)
        assert np.mean(reply.labels == labels) > np.mean(model.predict(rows) == labels) + 0.1
        assert exported(client, "gate", rows).max(1) == pytest.approx(reply.confidence, abs=1e-4)
        single = client.predict("gate", rows[:1])
        assert single.confidence == pytest.approx(reply.confidence[:1], abs=1e-4)
        with pytest.raises(Refusal, match="export it as ONNX"):
            client.export("gate", "arrays")

    with running_daemon(model_path, state=state) as daemon, Client(daemon.endpoint, 60) as client:
        assert client.predict("gate", rows) == reply
