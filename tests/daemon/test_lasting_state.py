"""What a real daemon keeps, and what it gives up, from one run to the next."""

import fcntl
import os
import select
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from harness.daemons import running_daemon, wait_for
from harness.synthetic import Camera
from streamda import Client, SourceModel
from streamda.daemon.storage.checkpoint import read
from streamda.wire.messages import Refusal

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process limits")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def serve(model_path, state):
    @contextmanager
    def serve(*flags, model_path=model_path):
        with (
            running_daemon(model_path, *flags, state=state) as daemon,
            Client(daemon.endpoint, timeout=60) as client,
        ):
            yield daemon, client

    return serve


@pytest.fixture
def feed(world):
    """Each call gives a stream 400 rows that it has not seen."""
    camera, batches = Camera(world, 0, seed=0), iter(range(10_000))

    def feed(client, stream):
        client.predict(stream, np.vstack([camera.batch(next(batches)) for _ in range(20)]))
        client.sync()

    return feed


def status(client, stream):
    return client.status(stream)["streams"][stream]


def kill(daemon):
    for process in daemon.processes().values():
        process.kill()


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("model-*/*")}


def wait_until_saved(daemon):
    wait_for(lambda: daemon.metric("streamda_checkpoint_age_seconds") == 0)


def test_each_control_outlasts_a_kill_straight_after_it(serve, feed, state):
    actions = ["freeze", "resume", "reset", "rollback"]
    with serve() as (daemon, client):
        for stream in [*actions, "forget"]:
            feed(client, stream)
        for stream in ("resume", "forget", "forget"):
            client.control(stream, "freeze")
        assert len(list(state.glob("*/forget-*"))) == 4  # two checkpoints, the record and history
        for action in [*actions, "forget"]:
            client.control(action, action)
        models = {stream: client.export(stream, "arrays") for stream in actions}
        kill(daemon)
    assert not list(state.glob("*/forget-*"))
    assert [model.kind == "source" for model in models.values()][:3] == [False, False, True]

    with serve() as (_, client):
        before = client.status()["streams"]
        assert {stream: client.export(stream, "arrays") for stream in before} == models
        for stream in actions:
            feed(client, stream)
        learning = {
            stream: status(client, stream)["rows_learned"] > before[stream]["rows_learned"]
            for stream in actions
        }
        assert learning == {"freeze": False, "resume": True, "reset": True, "rollback": False}
        client.control("freeze", "rollback")  # to a version from before the kill
        assert client.export("freeze", "arrays").model < models["freeze"].model


@linux_only
def test_a_kill_in_the_middle_of_a_checkpoint_restarts_from_the_one_before(serve, feed, state):
    with serve("--checkpoint-every", 0.001) as (daemon, client):
        feed(client, "gate")
        wait_until_saved(daemon)
        saved = client.export("gate", "arrays")
        (checkpoint,) = state.glob("*/*.state")
        partial = checkpoint.with_suffix(".partial")

        # A small pipe in the file's place holds the writer still, part of the way through.
        os.mkfifo(partial)
        with os.fdopen(os.open(partial, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
            feed(client, "gate")
            assert select.select([pipe], [], [], 60)[0]
            assert status(client, "gate")["rows"] == 800
            kill(daemon)
            written = pipe.read(4096)
    assert written.startswith(b"STREAMDA")
    partial.unlink()
    partial.write_bytes(written)

    with serve() as (_, client):
        assert status(client, "gate")["rows"] == 400
        assert client.export("gate", "arrays") == saved
        assert not partial.exists()


def test_a_damaged_checkpoint_costs_only_that_streams_last_one(serve, feed, state):
    with serve() as (_, client):
        for stream in ("gate", "lobby"):
            feed(client, stream)
        client.control("gate", "resume")  # a control is saved at once
        for stream in ("gate", "lobby"):
            feed(client, stream)
    (checkpoint,) = state.glob("*/gate-*.state")
    os.truncate(checkpoint, 1000)
    with serve() as (daemon, client):
        assert [status(client, stream)["rows"] for stream in ("gate", "lobby")] == [400, 800]
        assert f"{checkpoint.name}.damaged" in daemon.log


@linux_only
def test_a_full_disk_is_reported_while_serving_goes_on_and_saving_recovers(serve, feed, state):
    with serve("--checkpoint-every", 0.05) as (daemon, client):
        feed(client, "gate")
        wait_until_saved(daemon)
        (checkpoint,) = state.glob("*/*.state")
        before, learner = contents(state), daemon.processes()["learner"]

        # Under this limit the kernel fails each write half-way, as on a disk with a little room.
        usual = learner.rlimit(psutil.RLIMIT_FSIZE)
        learner.rlimit(psutil.RLIMIT_FSIZE, (len(before[checkpoint]) // 2, usual[1]))
        feed(client, "gate")
        wait_for(lambda: daemon.metric("streamda_checkpoint_failures_total") >= 2)
        assert str(state) in client.status()["daemon"]["checkpoint_error"]
        assert daemon.events("checkpoint failed")
        with pytest.raises(Refusal, match="a restart would undo that"):
            client.control("gate", "resume")
        feed(client, "gate")
        assert {path: path.read_bytes() for path in before} == before

        learner.rlimit(psutil.RLIMIT_FSIZE, usual)
        wait_until_saved(daemon)
        assert client.status()["daemon"]["checkpoint_error"] is None
        assert read(checkpoint)[1].counts.received == 1200


def test_a_second_daemon_on_one_folder_says_why_it_stops_and_spares_the_first(serve, feed):
    with serve() as (_, client):
        with pytest.raises(RuntimeError, match=r"with 1:\n.*another streamda daemon"), serve():
            pass
        feed(client, "gate")
        assert status(client, "gate")["rows"] == 400


def test_a_restart_with_a_new_file_carries_over_and_one_with_the_old_goes_back(
    serve, feed, world, tmp_path
):
    new = SourceModel.fit(*world.draw(500, np.random.default_rng(2)))
    new.save(tmp_path / "new.sda")
    with serve() as (_, client):
        for stream in ("gate", "lobby"):
            feed(client, stream)
        old_model = client.export("gate", "arrays")
    with serve(model_path=tmp_path / "new.sda") as (_, client):
        gate = status(client, "gate")
        assert (gate["fingerprint"], gate["rows"]) == (new.fingerprint, 400)
        assert gate["serving"] == "aligned"
        feed(client, "gate")
        client.control("lobby", "forget")
    with serve() as (_, client):
        assert list(client.status()["streams"]) == ["gate"]
        assert client.export("gate", "arrays") == old_model
