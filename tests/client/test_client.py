import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.daemons import wait_for
from streamda import Client
from streamda.client import failover
from streamda.wire.messages import MAX_ROWS, Refusal
from tests.client.scripted import ScriptedDaemon, answer, refusal, unused_endpoint

ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)


def silence(request):
    return []


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_camera_that_imports_the_client_loads_nothing_heavy():
    loaded = run_python("import sys; from streamda import Client; print(*sys.modules)").split()
    assert not {"scipy", "sklearn", "torch", "onnxruntime", "river", "rich"} & set(loaded)


@pytest.mark.parametrize(
    "rows",
    [ROWS.astype(">f8"), np.asfortranarray(ROWS), ROWS.astype(np.uint8), ROWS.tolist(), ROWS > 5],
)
def test_rows_travel_little_endian_and_row_major(rows):
    with ScriptedDaemon() as daemon, Client(daemon.endpoint) as client:
        client.predict("gate", rows)
    (request,) = daemon.requests
    sent = np.frombuffer(request["payload"], np.dtype(request["dtype"]).newbyteorder("<"))
    assert sent.reshape(request["shape"]).tolist() == np.asarray(rows).tolist()


def test_labels_from_a_table_with_gaps_travel_as_integers_and_nulls():
    with ScriptedDaemon() as daemon, Client(daemon.endpoint) as client:
        client.predict("gate", ROWS, np.array([2.0, np.nan, 0.0]))
    assert repr(daemon.requests[0]["labels"]) == "[2, None, 0]"


@pytest.mark.parametrize(
    ("stream", "rows", "labels", "cause"),
    [
        ("", ROWS, None, "names no stream"),
        (7, ROWS, None, "name is a string"),
        ("gate", ROWS + 1j, None, "complex"),
        ("a\ud800", ROWS, None, "broken Unicode"),
        ("gate", [["a"]], None, "table of numbers"),
        ("gate", np.zeros((2, 2, 2)), None, "must be a table"),
        ("gate", ROWS, [1], "3 rows need 3 labels"),
        ("gate", ROWS, [1, 2, 2.5], "label 2.5"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_sent(stream, rows, labels, cause):
    with ScriptedDaemon() as daemon, Client(daemon.endpoint) as client:
        with pytest.raises(ValueError, match=cause):
            client.send(stream, rows, labels)
        client.sync()
    assert [request["op"] for request in daemon.requests] == ["sync"]


def test_an_endpoint_without_a_transport_is_explained():
    with pytest.raises(ValueError, match="looks like tcp://"):
        Client("127.0.0.1:5555")


def test_a_batch_past_the_limit_is_cut_into_messages_and_answered_whole():
    rows = np.zeros((MAX_ROWS + 5, 1), np.uint8)
    with ScriptedDaemon() as daemon, Client(daemon.endpoint) as client:
        assert len(client.predict("gate", rows, np.arange(len(rows))).labels) == len(rows)
    assert [request["shape"][0] for request in daemon.requests] == [MAX_ROWS, 5]
    assert daemon.requests[1]["labels"][0] == MAX_ROWS


def test_a_time_out_names_the_daemon_and_leaves_nothing_queued_for_it():
    endpoint = unused_endpoint()
    with Client(endpoint, timeout=0.2) as client:
        with pytest.raises(TimeoutError, match=f"{endpoint} .not connected"):
            client.predict("old", ROWS)
        with ScriptedDaemon(endpoint=endpoint) as daemon:
            client.sync(timeout=20)
    assert daemon.rows("predict") == 0


def test_a_late_reply_is_not_taken_for_the_next_request():
    def answer_the_first_with_the_second(request):
        return [answer(each) for each in daemon.requests] if request["stream"] == "new" else []

    with (
        ScriptedDaemon(answer_the_first_with_the_second) as daemon,
        Client(daemon.endpoint, timeout=1) as client,
    ):
        with pytest.raises(TimeoutError, match="does not reply"):
            client.predict("old", ROWS)
        assert client.predict("new", ROWS).labels == ["new"] * 3


def test_only_the_callers_retry_after_a_time_out_repeats_a_seq():
    with ScriptedDaemon(silence) as daemon, Client(daemon.endpoint, timeout=1) as client:
        with pytest.raises(TimeoutError):
            client.predict("gate", ROWS)
        daemon.script = lambda request: [answer(request)]
        client.predict("gate", ROWS.copy())
        client.predict("gate", ROWS)
    first, retry, later = (request["seq"] for request in daemon.requests)
    assert first == retry < later


@pytest.mark.parametrize("other", [ROWS.reshape(1, -1), ROWS.view(np.int32)])
def test_other_rows_with_the_bytes_of_a_call_that_timed_out_are_no_retry(other):
    with ScriptedDaemon(silence) as daemon, Client(daemon.endpoint, timeout=1) as client:
        with pytest.raises(TimeoutError):
            client.predict("gate", ROWS)
        daemon.script = lambda request: [answer(request)]
        client.predict("gate", other)
    first, second = daemon.requests
    assert first["payload"] == second["payload"] and first["seq"] < second["seq"]


def test_a_pickled_client_names_the_extractor_and_source_that_it_was_last_given():
    with ScriptedDaemon() as daemon, Client(daemon.endpoint, source="doors") as client:
        client.extractor = "next"
        with pickle.loads(pickle.dumps(client)) as twin:
            twin.predict("gate", ROWS)
    (request,) = daemon.requests
    assert (request["source"], request["extractor"]) == ("doors", "next")


def test_a_request_that_a_restart_swallowed_is_repeated_under_the_same_seq():
    with (
        ScriptedDaemon(silence) as old,
        Client(old.endpoint, timeout=20) as client,
        ThreadPoolExecutor() as pool,
    ):
        prediction = pool.submit(client.predict, "gate", ROWS)
        wait_for(lambda: old.requests)
        old.stop()
        with ScriptedDaemon(endpoint=old.endpoint) as new:
            assert prediction.result().labels == ["gate"] * 3
    assert [request["seq"] for request in new.requests] == [old.requests[0]["seq"]]


def test_a_command_is_never_repeated():
    with (
        ScriptedDaemon(silence) as old,
        Client(old.endpoint, timeout=1.5) as client,
        ThreadPoolExecutor() as pool,
    ):
        command = pool.submit(client.control, "gate", "rollback")
        wait_for(lambda: old.requests)
        old.stop()
        with ScriptedDaemon(endpoint=old.endpoint) as new, pytest.raises(TimeoutError):
            command.result()
    assert not new.requests


def test_rows_sent_between_connecting_and_closing_all_arrive_in_order():
    with ScriptedDaemon() as daemon:
        with Client(daemon.endpoint) as client:
            for number in range(3000):
                client.send("gate", np.int32([number]))
        assert client.dropped == 0
    sent = b"".join(request["payload"] for request in daemon.requests)
    assert np.frombuffer(sent, "<i4").tolist() == list(range(3000))


def test_rows_sent_before_the_daemon_starts_arrive_without_another_call():
    endpoint = unused_endpoint()
    with Client(endpoint) as client:
        client.send("gate", ROWS)
        with ScriptedDaemon(endpoint=endpoint) as daemon:
            wait_for(lambda: daemon.rows("learn") == 3)
            client.sync()
        assert client.dropped == 0


def test_a_program_that_forgets_to_close_still_delivers():
    with ScriptedDaemon() as daemon:
        run_python(f"import streamda; c = streamda.Client({daemon.endpoint!r}); c.send('a', [1.])")
        assert daemon.rows("learn") == 1


@pytest.mark.parametrize(
    "in_child",
    [
        "pass",
        "client.close()",
        "client = Client(endpoint); client.predict('child', [1.])",
        "with pytest.raises(ValueError, match='fork'): client.predict('child', [1.])",
    ],
)
def test_a_forked_child_ends_and_leaves_its_parents_client_alone(in_child):
    with ScriptedDaemon() as daemon:
        run_python(f"""
import os, signal, sys, pytest
from streamda import Client
endpoint = {daemon.endpoint!r}
client = Client(endpoint)
client.send("parent", [1.])
if not os.fork():
    signal.alarm(15)
    {in_child}
    sys.exit()
assert os.wait()[1] == 0
assert client.predict("parent", [1.]).labels == ["parent"]
assert client.dropped == 0
""")
    assert daemon.rows("learn") == 1


def test_without_a_daemon_send_holds_what_fits_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(failover, "BUFFER_BYTES", 10_000)
    endpoint = unused_endpoint()
    with Client(endpoint) as client:
        for _ in range(100):
            client.send("gate", ROWS)
        assert 0 < client.dropped < 300
        with ScriptedDaemon(endpoint=endpoint) as daemon:
            client.sync()
        assert daemon.rows("learn") + client.dropped == 300


def test_rows_that_no_daemon_took_are_counted_at_closing():
    with Client(unused_endpoint(), timeout=0.1) as client:
        client.send("gate", ROWS)
    assert client.dropped == 3
    with pytest.raises(ValueError, match="closed"):
        client.send("gate", ROWS)


def test_rows_that_died_with_a_daemon_are_counted_and_not_sent_again():
    with ScriptedDaemon(silence) as old, Client(old.endpoint) as client:
        client.send("gate", ROWS)
        wait_for(lambda: old.requests)
        old.stop()
        with ScriptedDaemon(endpoint=old.endpoint) as new:
            client.sync()
        assert (client.dropped, new.rows("learn")) == (3, 0)


def test_refusals_of_sent_rows_are_counted_kept_and_logged_once(caplog):
    with (
        ScriptedDaemon(lambda request: [refusal(request, "wrong_width")]) as daemon,
        Client(daemon.endpoint) as client,
    ):
        with pytest.raises(Refusal, match="wrong_width"):
            client.predict("gate", ROWS)
        for _ in range(5):
            client.send("gate", ROWS)
    assert (client.dropped, client.last_refusal.code) == (15, "wrong_width")
    assert caplog.text.count("wrong_width") == 1


def test_threads_that_share_a_client_each_get_their_own_replies():
    def camera(name):
        client.send(name, ROWS)
        return {client.predict(name, ROWS).labels[0] for _ in range(50)}

    with (
        ScriptedDaemon() as daemon,
        Client(daemon.endpoint) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        assert list(pool.map(camera, "abcd")) == [{"a"}, {"b"}, {"c"}, {"d"}]
    assert daemon.rows("learn") == 12
    numbers = [request["seq"] for request in daemon.requests]
    assert numbers == sorted(set(numbers))


def test_send_does_not_wait_for_another_threads_prediction():
    def answer_once_rows_are_sent(request):
        return [answer(each) for each in daemon.requests] if request["op"] == "learn" else []

    with (
        ScriptedDaemon(answer_once_rows_are_sent) as daemon,
        Client(daemon.endpoint, timeout=20) as client,
        ThreadPoolExecutor() as pool,
    ):
        prediction = pool.submit(client.predict, "gate", ROWS)
        wait_for(lambda: daemon.requests)
        client.send("gate", ROWS)
        assert prediction.result().labels == ["gate"] * 3
