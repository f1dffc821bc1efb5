"""A stop saves everything and ends, whenever it comes and whatever has hung."""

import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest

from harness.daemons import running_daemon, wait_for
from streamda import Client
from streamda.daemon.storage.store import Store
from tests.daemon import rigged

STREAMS = 400  # more than a socket pair holds of single bytes
AS_PID_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]


def test_a_stop_saves_each_of_hundreds_of_streams(model_path, world, tmp_path):
    rows, _ = world.draw(STREAMS, np.random.default_rng(0))
    with running_daemon(model_path, state=tmp_path) as daemon, Client(daemon.endpoint, 60) as c:
        for number, row in enumerate(rows):
            c.send(f"camera-{number}", row[None])
        c.sync()
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0
    with running_daemon(model_path, state=tmp_path) as daemon, Client(daemon.endpoint, 60) as c:
        assert [record["rows"] for record in c.status()["streams"].values()] == [1] * STREAMS


def test_a_stop_that_makes_no_progress_ends_with_an_error(model_path, world):
    with running_daemon(model_path, program=rigged.PROGRAM, env={"STALLED": "1"}) as daemon:
        learner = daemon.processes()["learner"]
        learner.suspend()
        with Client(daemon.endpoint, 60) as client:
            client.predict("gate", world.draw(1, np.random.default_rng(0))[0])
        daemon.process.terminate()
        assert daemon.process.wait(60) == 1
        assert "gave up stopping cleanly" in daemon.events("failed")[0]["reason"]
        assert not learner.is_running()


@contextmanager
def starting(model_path, state, prefix=(), **options):
    command = [*prefix, sys.executable, "-m", "streamda", "serve", model_path, "--state", state]
    command += ["--bind", "tcp://127.0.0.1:0", "--metrics", "127.0.0.1:0", "--tune-every", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def child_of(process):
    return wait_for(psutil.Process(process.pid).children)[0]


@pytest.fixture
def locked_state(tmp_path):
    """A state folder in use, on which a learner's start waits for some seconds."""
    with closing(Store(tmp_path / "state")) as store:
        yield store.folder


@pytest.mark.parametrize("moment", ["importing", "starting the learner"])
def test_pid_1_stops_cleanly_while_it_starts(model_path, locked_state, moment):
    if not shutil.which("unshare") or subprocess.run([*AS_PID_1, "true"]).returncode:
        pytest.skip("needs a PID namespace")
    with starting(model_path, locked_state, AS_PID_1) as process:
        server = child_of(process)
        if moment == "importing":
            wait_for(lambda: any("numpy" in each.path for each in server.memory_maps()))
        else:
            child_of(server).suspend()
        server.terminate()
        assert (process.wait(30), process.stderr.read()) == (0, "")


def test_a_learner_that_dies_as_it_is_born_does_not_hang_the_start(model_path, locked_state):
    with starting(model_path, locked_state) as process:
        child_of(process).kill()
        assert process.wait(30) == 1
        assert "the learner process ended" in process.stderr.read()


def test_a_log_that_nobody_reads_stalls_neither_cameras_nor_a_stop(model_path, world, tmp_path):
    row, _ = world.draw(1, np.random.default_rng(0))
    with starting(model_path, tmp_path, pipesize=4096) as process:
        endpoint = process.stderr.readline().split('"')[1]
        with Client(endpoint, 30) as client:
            for number in range(100):  # each is worth a line of 250 bytes
                client.send(f"{number:200}", row)
            client.sync()
            with pytest.raises(ValueError, match="47"):  # which the server logs
                client.predict("gate", row[:, 1:])
            assert client.predict("gate", row).labels
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
