import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness.daemons import wait_for
from streamda import Client
from streamda.wire.routing import rank, score
from tests.client.scripted import ScriptedDaemon, answer, refusal

ROWS = np.ones((3, 4), np.float32)
PROTOCOL = Path(__file__).parents[2] / "docs" / "protocol.md"


@pytest.fixture
def pair():
    """The home of the stream "gate", and its stand-in. Each labels rows with its own role."""
    with ScriptedDaemon() as one, ScriptedDaemon() as other:
        daemons = {daemon.endpoint: daemon for daemon in (one, other)}
        home, stand_in = (daemons[endpoint] for endpoint in rank(daemons, "gate"))
        home.script, stand_in.script = playing("home"), playing("stand-in")
        yield home, stand_in


def playing(role):
    return lambda request: [answer(request, role)]


def connect(pair, timeout=20):
    client = Client([daemon.endpoint for daemon in pair], timeout)
    wait_for(lambda: client.sync() or all(daemon.requests for daemon in pair))
    for daemon in pair:
        daemon.requests.clear()
    return client


def who_serves(client):
    return client.predict("gate", ROWS).labels[0]


def test_the_protocol_pages_vectors_hold():
    vectors = re.findall(
        r"\| `(.+)` \| `(tcp://.+)` \| `(\w{16})` \| (\d) \|", PROTOCOL.read_text("utf-8")
    )
    endpoints = {endpoint for _, endpoint, *_ in vectors}
    assert len(vectors) == 9
    for stream, endpoint, digits, place in vectors:
        assert score(endpoint, stream) == int(digits, 16)
        assert rank(endpoints, stream).index(endpoint) + 1 == int(place)


def test_a_new_daemon_takes_its_share_and_no_other_stream_moves():
    endpoints = [f"tcp://edge-{number}:5555" for number in range(4)]
    homes = [
        (rank(endpoints[:3], f"cam-{n}")[0], rank(endpoints, f"cam-{n}")[0]) for n in range(4000)
    ]
    assert {after for before, after in homes if after != before} == {endpoints[3]}
    assert all(900 < count < 1100 for count in Counter(after for _, after in homes).values())


def test_a_stream_leaves_a_dead_daemon_and_returns_when_it_is_back(pair):
    home, _ = pair
    with connect(pair) as client:
        assert who_serves(client) == "home"
        home.stop()
        assert who_serves(client) == "stand-in"
        with ScriptedDaemon(playing("home"), home.endpoint):
            wait_for(lambda: who_serves(client) == "home")


def test_a_daemon_that_was_never_there_is_passed_over(pair):
    home, stand_in = pair
    home.stop()
    with Client([home.endpoint, stand_in.endpoint]) as client:
        client.send("gate", ROWS)
        assert who_serves(client) == "stand-in"
    assert (stand_in.rows("learn"), client.dropped) == (3, 0)


def test_a_request_in_a_dying_daemons_hands_is_answered_by_the_next(pair):
    home, _ = pair
    with connect(pair) as client, ThreadPoolExecutor() as pool:
        home.script = lambda request: []
        served = pool.submit(who_serves, client)
        wait_for(lambda: home.requests)
        home.stop()
        assert served.result() == "stand-in"


def test_a_hung_daemon_is_tried_once_and_used_again_when_it_answers(pair):
    home, stand_in = pair
    with connect(pair, timeout=2) as client:
        home.script = lambda request: []
        client.send("gate", ROWS)
        assert [who_serves(client) for _ in range(5)] == ["stand-in"] * 5
        assert home.rows("predict") == 3
        numbers = [request["seq"] for request in stand_in.requests]
        assert (stand_in.rows("learn"), numbers) == (3, sorted(numbers))
        home.script = playing("home")
        wait_for(lambda: who_serves(client) == "home")


def test_a_camera_that_only_sends_also_leaves_a_hung_daemon(pair):
    home, stand_in = pair
    with connect(pair, timeout=1) as client:
        home.script = lambda request: []
        client.send("gate", ROWS)
    assert (stand_in.rows("learn"), client.dropped) == (3, 0)


def test_a_command_reaches_every_daemon_that_holds_the_stream(pair):
    home, stand_in = pair
    with connect(pair) as client:
        home.script = lambda request: [refusal(request, "unknown_stream")]
        assert client.control("gate", "freeze") == "done"
    assert [request["action"] for request in home.requests + stand_in.requests] == ["freeze"] * 2


@pytest.mark.parametrize(
    ("missed", "action", "failure"),
    [(0, "freeze", "the stream's home"), (1, "forget", "may still hold rows")],
)
def test_a_command_fails_if_the_daemon_that_it_missed_could_undo_it(pair, missed, action, failure):
    with connect(pair) as client:
        pair[missed].stop()
        with pytest.raises(ConnectionError, match=failure):
            client.control("gate", action)


def test_a_command_that_missed_only_a_stand_in_says_so(pair):
    _, stand_in = pair
    with connect(pair) as client:
        stand_in.stop()
        assert f"not on {stand_in.endpoint}" in client.control("gate", "freeze")


def test_a_streams_sync_does_not_wait_for_a_hung_daemon_that_serves_only_others(pair):
    home, stand_in = pair
    with connect(pair, timeout=2) as client:
        stand_in.script = lambda request: []
        client.sync("gate")
        with pytest.raises(TimeoutError, match=f"^{stand_in.endpoint} did not finish"):
            client.sync(timeout=0.2)
    assert home.requests[0]["stream"] == "gate"


def test_a_sync_follows_rows_that_leave_a_hung_daemon(pair):
    home, stand_in = pair
    with connect(pair, timeout=1) as client:
        home.script = lambda request: []
        client.send("gate", ROWS)
        client.sync("gate", timeout=20)
        assert [request["op"] for request in stand_in.requests][-2:] == ["learn", "sync"]
