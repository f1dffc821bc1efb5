"""Requests that are not answered yet, and replies that are not read, are bounded in bytes."""

import json
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import zmq

from harness.daemons import dealer, running_daemon, wait_for
from streamda import Client, SourceModel

WIDTH, MEGABYTE = 512, 1 << 20


@pytest.fixture(scope="module")
def wide_model_path(tmp_path_factory):
    """Its file takes over a megabyte."""
    rows = np.random.default_rng(0).normal(size=(500, WIDTH))
    path = tmp_path_factory.mktemp("wide") / "source.sda"
    SourceModel.fit(rows, (rows[:, 0] > 0).astype(int)).save(path)
    return path


@pytest.fixture(scope="module")
def daemon(wide_model_path):
    with running_daemon(wide_model_path, "--queue-memory", 8) as daemon:
        daemon.idle_megabytes = resident_megabytes(daemon)
        yield daemon
        daemon.process.kill()  # a clean stop would learn the queued rows


def resident_megabytes(daemon):
    return psutil.Process(daemon.process.pid).memory_info().rss / MEGABYTE


@pytest.mark.parametrize(("peers", "requests", "rows"), [(3, 60, 4096), (100, 40, 128)])
def test_pipelined_requests_take_little_memory_and_each_gets_its_reply_in_turn(
    daemon, rng, peers, requests, rows
):
    """About a gigabyte in all, which the daemon answers more slowly than it arrives."""
    payload = zmq.Frame(rng.normal(size=(rows, WIDTH)).astype(np.float32))
    header = {"v": 1, "op": "predict", "stream": "loud", "shape": [rows, WIDTH], "dtype": "float32"}
    peak, codes = 0, set()
    with ExitStack() as stack:
        sockets = [stack.enter_context(dealer(daemon.endpoint)) for _ in range(peers)]
        for number in range(requests):
            for socket in sockets:
                frames = [json.dumps(header | {"id": number}).encode(), payload]
                socket.send_multipart(frames, copy=False)
        with Client(daemon.endpoint, timeout=60) as quiet:
            for number in range(requests):
                for socket in sockets:
                    reply = json.loads(socket.recv_multipart()[0])
                    assert reply["id"] == number
                    codes.add(None if reply["ok"] else reply["error"]["code"])
                peak = max(peak, resident_megabytes(daemon))
                if number == 1:
                    assert len(quiet.predict("quiet", np.ones((64, WIDTH))).labels) == 64
    assert peak - daemon.idle_megabytes < 300
    assert codes <= {None, "busy"}


def test_unread_replies_take_little_memory_and_cost_a_reading_peer_nothing(daemon, wide_model_path):
    before, request = resident_megabytes(daemon), [b'{"v": 1, "op": "source"}', b""]
    with Client(daemon.endpoint, timeout=60) as client:
        with dealer(daemon.endpoint, rcvhwm=1) as deaf:
            for _ in range(250):
                deaf.send_multipart(request)
            for _ in range(30):  # the learner answers these among the others
                served = client.ask(daemon.endpoint, "source")[1]
                assert len(served) == wide_model_path.stat().st_size > MEGABYTE
            wait_for(lambda: daemon.metric("streamda_dropped_replies_total") > 150, timeout=20)
            assert resident_megabytes(daemon) - before < 150

        # Once that peer has gone, there is room again for one that asks ahead.
        def takes_a_burst():
            with dealer(daemon.endpoint, rcvhwm=1) as eager:
                for _ in range(30):
                    eager.send_multipart(request)
                client.ask(daemon.endpoint, "source")
                return all(eager.poll(2000) and eager.recv_multipart() for _ in range(30))

        wait_for(takes_a_burst)
