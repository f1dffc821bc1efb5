"""A real daemon with keys. The refusals themselves are in the stress script's section."""

import json
from contextlib import ExitStack

import numpy as np
import pytest
import zmq

from streamda import Client
from streamda.wire import keys
from tests.daemons import running_daemon, wait_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    keys.create(folder, "daemon", "daemon")
    keys.create(folder, "operator", "operator")
    keys.create(folder, "gate", "camera", ["gate"])
    return folder


@pytest.fixture(scope="module")
def daemon(model_path, folder):
    with running_daemon(model_path, "--keys", folder) as daemon:
        yield daemon


def test_a_camera_that_called_too_early_is_served_once_its_key_is_added(
    daemon, folder, world, tmp_path
):
    public, secret = keys.create(tmp_path, "yard", "camera", ["yard"])
    rows, _ = world.draw(3, np.random.default_rng(0))

    def served():
        try:
            return len(camera.predict("yard", rows).labels) == 3
        except TimeoutError:
            return False

    with Client(daemon.endpoint, 1, key=secret, server_key=folder / "daemon.key") as camera:
        assert not served()
        wait_for(lambda: keys.read(public).public_key in daemon.log)
        public.rename(folder / public.name)
        assert wait_for(served)


def test_a_camera_cannot_take_over_another_peers_connection(daemon, folder):
    def connect(name):
        socket = stack.enter_context(context.socket(zmq.DEALER))
        socket.routing_id, socket.linger = b"same", 0
        keys.secure_client(socket, folder / f"{name}.key_secret", folder / "daemon.key")
        socket.connect(daemon.endpoint)
        return socket

    def answered(socket, seconds):
        socket.send_multipart([b'{"v": 1, "op": "sync"}', b""])
        return bool(socket.poll(1000 * seconds)) and json.loads(socket.recv_multipart()[0])["ok"]

    with zmq.Context() as context, ExitStack() as stack:
        operator = connect("operator")
        assert answered(operator, 30)
        assert not answered(connect("gate"), 1)
        assert answered(operator, 30)
