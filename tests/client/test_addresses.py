"""Names that resolve slowly, to IPv6 or to a new host, and hosts that go quiet."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from threading import Event

import numpy as np
import pytest

from harness.daemons import wait_for
from streamda import Client
from streamda.client import address, connection
from tests.client.scripted import ScriptedDaemon, answer, unused_endpoint

ROWS = np.ones((3, 4), np.float32)


def port_of(endpoint):
    return endpoint.rpartition(":")[2]


@pytest.fixture(scope="module")
def run_with_resolver(tmp_path_factory):
    """Runs a program for which six.test is ::1, and a look-up of endless.test never returns."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler, to replace the resolver")
    library = tmp_path_factory.mktemp("resolver") / "resolver.so"
    source = Path(__file__).with_name("resolver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)

    def run(code):
        command = [sys.executable, "-c", f"from streamda import Client\n{code}"]
        environment = os.environ | {"LD_PRELOAD": str(library)}
        subprocess.run(command, env=environment, timeout=30, check=True)

    return run


@pytest.fixture
def hosts(monkeypatch):
    """The addresses of the name daemon.test. No other name resolves."""

    def look_up(host, port, *arguments, **options):
        numbers = addresses if host == "daemon.test" else [host]
        numeric = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [found for number in numbers for found in system(number, port, **numeric)]

    addresses, system = [], socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(address, "RECHECK_SECONDS", 0.1)
    return addresses


@pytest.fixture
def ipv6_daemon():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with ScriptedDaemon(endpoint="tcp://[::1]:*") as daemon:
        yield daemon


def test_a_name_that_is_slow_to_resolve_delays_neither_replies_nor_closing(run_with_resolver):
    with ScriptedDaemon() as daemon:
        run_with_resolver(f"""
with Client(["tcp://endless.test:5555", {daemon.endpoint!r}], timeout=10) as client:
    for stream in "abcdefgh":
        assert client.predict(stream, [1.]).labels == [stream]
""")


def test_a_name_with_only_an_ipv6_address_is_reached(run_with_resolver, ipv6_daemon):
    run_with_resolver(f"Client('tcp://six.test:{port_of(ipv6_daemon.endpoint)}').send('a', [1.])")
    assert ipv6_daemon.rows("learn") == 1


def test_each_address_of_a_name_is_tried(hosts, ipv6_daemon):
    hosts += "127.0.0.1", "::1"
    with ScriptedDaemon() as ipv4_daemon:
        for daemon in ipv4_daemon, ipv6_daemon:
            with Client(f"tcp://daemon.test:{port_of(daemon.endpoint)}", 20) as client:
                client.predict("gate", ROWS)
            assert daemon.rows("predict") == 3


def test_a_name_that_does_not_resolve_is_given_as_the_cause(hosts):
    with Client("tcp://typo.test:5555", 1) as client, pytest.raises(TimeoutError, match="resolve"):
        client.sync()


def test_rows_wait_for_a_name_and_arrive_without_another_call(hosts):
    endpoint = unused_endpoint()
    with Client(f"tcp://daemon.test:{port_of(endpoint)}") as client:
        client.send("gate", ROWS)
        hosts.append("127.0.0.1")
        with ScriptedDaemon(endpoint=endpoint) as daemon:
            wait_for(lambda: daemon.rows("learn") == 3)
            client.sync()
    assert (client.dropped, daemon.rows("learn")) == (0, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize("closes_its_connection", [True, False])
def test_rows_follow_a_name_to_its_new_host(hosts, monkeypatch, closes_its_connection):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.2)
    hosts.append("127.0.0.1")
    with (
        ScriptedDaemon() as old,
        ScriptedDaemon(endpoint=f"tcp://127.0.0.2:{port_of(old.endpoint)}") as new,
        Client(f"tcp://daemon.test:{port_of(old.endpoint)}", 20) as client,
    ):
        client.sync()
        old.script, hosts[0] = lambda request: [], "127.0.0.2"
        new.script = lambda request: [answer(request, "new")]
        if closes_its_connection:
            old.stop()
        client.send("gate", ROWS)
        assert client.predict("gate", ROWS).labels == ["new"] * 3
    assert (client.dropped, new.rows("learn")) == (0, 3)


def test_a_daemon_that_pauses_keeps_its_connection_and_gets_every_row_once(monkeypatch):
    def pause(request):
        resumed.wait(60)
        return [answer(request)]

    def look(host, port):
        looks.append(host)
        return first_reachable(host, port)

    resumed, looks, first_reachable = Event(), [], address._first_reachable
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(address, "RECHECK_SECONDS", 0.1)
    monkeypatch.setattr(address, "_first_reachable", look)
    with ScriptedDaemon(pause) as daemon, Client(daemon.endpoint, 60) as client:
        for _ in range(3000):  # 48 MiB, more than the daemon's queue and the kernel take
            client.send("gate", np.ones(4096, np.float32))
        wait_for(lambda: client.dropped or len(looks) > 2)
        resumed.set()
    assert (client.dropped, daemon.rows("learn")) == (0, 3000)
