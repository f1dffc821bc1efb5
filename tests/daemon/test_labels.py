"""Reviews and labels, through real daemons."""

import fcntl
import os
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from harness.daemons import running_daemon, wait_for
from streamda import Adapter, Client
from streamda.wire.messages import Refusal
from streamda.wire.routing import rank
from tests.client.scripted import unused_endpoint
from tests.daemon.requests import record

REFS = [f"frames/{number:04}.jpg" for number in range(600)]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def daemon(model_path, state):
    with running_daemon(model_path, state=state) as daemon:
        yield daemon


@pytest.fixture
def client(daemon, shifted):
    """The stream "gate" has been sent 600 named rows, and is forgotten afterwards."""
    with Client(daemon.endpoint, 60) as client:
        client.predict("gate", shifted.rows[:600], refs=REFS)
        client.sync()
        yield client
        for name in client.status()["streams"]:
            client.control(name, "forget")


def test_a_daemon_reviews_and_learns_as_an_adapter_does(client, model, shifted):
    adapter = Adapter(model).partial_fit(shifted.rows[:600], refs=REFS)
    items = client.review("gate", 20)
    assert [(x.stream, x.ref) for x in items] == [("gate", x.ref) for x in adapter.review(20)]
    answers = {x.ref: shifted.labels[REFS.index(x.ref)] for x in items[2:]}
    answers |= {items[0].ref: "lorry", "gone.jpg": 1}
    result = client.label("gate", answers)
    assert result == (18, ["gone.jpg"], ["lorry"], adapter.label(answers).changed)
    assert client.predict("gate", shifted.rows[600:]).labels == (
        adapter.predict(shifted.rows[600:]).tolist()
    )
    rows, labels, refs = client.labelled("gate")
    assert dict(zip(refs, labels, strict=True)) == {x.ref: answers[x.ref] for x in items[2:]}
    np.testing.assert_allclose(rows, shifted.rows[[REFS.index(ref) for ref in refs]], atol=0.01)
    assert {item.ref for item in items} <= set(client.refs("gate"))


def test_a_row_can_be_labelled_straight_after_it_was_sent_and_withdrawn(client, shifted):
    client.send("gate", shifted.rows[600:900], refs=range(5000, 5300))
    assert client.label("gate", {5299: 3}).accepted == 1
    assert client.labelled("gate").refs == ["5299"]
    client.label("gate", {"5299": None})
    assert client.labelled("gate").rows.shape == (0, 48)


def test_labels_are_not_traffic(client, daemon, shifted):
    names = "streamda_rows_total", "streamda_last_seen_timestamp_seconds"
    before, rows = [daemon.metric(name, stream="gate") for name in names], record(client, "gate")
    client.teach("gate", shifted.rows[600:696], shifted.labels[600:696])
    client.label("gate", {client.review("gate", 3)[0].ref: 0})
    assert [daemon.metric(name, stream="gate") for name in names] == before
    assert record(client, "gate")["rows"] == rows["rows"]
    assert (daemon.metric("streamda_labels"), daemon.metric("streamda_rows_to_review")) == (97, 2)


def test_teaching_opens_a_stream_and_forgetting_deletes_its_labels(client, shifted, state):
    assert client.teach("new", shifted.rows[:2], [0, 1], ["secret-a", "secret-b"]).accepted == 2
    assert any(b"secret-a" in path.read_bytes() for path in state.glob("*/*"))
    client.control("new", "forget")
    assert not any(b"secret-a" in path.read_bytes() for path in state.glob("*/*"))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: c.review("nobody"), "no stream called"),
        (lambda c: c.review("gate", -1), "n is -1"),
        (lambda c: c.teach("new", np.ones((1, 3)), [0]), "takes 48"),
        (lambda c: c.teach("new", np.ones((1, 48)), None), "needs .labels"),
        (lambda c: c.predict("new", np.ones((1, 48)), refs=["x" * 201]), "200 characters"),
        (lambda c: c.teach("gate", np.arange(48e4).reshape(-1, 48), [0] * 10**4), "at most 4,096"),
    ],
)
def test_a_bad_call_names_its_cause_and_changes_nothing(client, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(client)
    assert {name: each["labels"] for name, each in client.status()["streams"].items()} == {
        "gate": 0
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pipes")
def test_a_label_waits_for_the_disk_while_other_streams_learn(client, daemon, shifted, state):
    client.control("gate", "resume")
    (log,) = state.glob("records/gate-*.record.log")
    log.unlink()  # so that an append fails, and the next write is of the whole record
    os.mkfifo(partial := log.with_suffix(".partial"))  # it holds the writer still
    with (
        os.fdopen(os.open(partial, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe,
        Client(daemon.endpoint, 60) as labeller,
        ThreadPoolExecutor() as threads,
    ):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        with pytest.raises(Refusal, match="a restart would undo that"):
            labeller.label("gate", dict.fromkeys(REFS[-200:], 0))
        reply = threads.submit(labeller.label, "gate", {REFS[-1]: 1})
        assert select.select([pipe], [], [], 60)[0]
        client.predict("lobby", shifted.rows[:200])
        assert record(client, "lobby")["rows_learned"]
        assert not reply.done()
        pipe.close()
        with suppress(Refusal):  # which write met the pipe, this one or a retry, is left to chance
            reply.result()
    wait_for(lambda: client.status()["daemon"]["checkpoint_error"] is None)
    assert REFS[-200].encode() in log.read_bytes()


def test_a_review_of_the_fleet_spans_daemons_and_keeps_only_what_it_shows(
    client, daemon, model_path, shifted
):
    client.control("gate", "forget")
    with running_daemon(model_path) as other, Client([daemon.endpoint, other.endpoint], 60) as both:
        homes = {rank(both.endpoints, f"camera-{n}")[0]: f"camera-{n}" for n in range(40)}
        for name in homes.values():
            both.predict(name, shifted.rows[:300])
        both.sync()
        items = both.review(None, 11)
        assert both.review(None, 11) == items
        waiting = {name: each["to_review"] for name, each in both.status()["streams"].items()}
        assert sorted(waiting.values()) == [5, 6]
        for item in items:
            assert both.label(item.stream, {item.ref: item.label}).accepted == 1


def test_no_label_goes_to_a_stand_in_where_its_ref_may_mean_another_row(client, daemon, shifted):
    endpoints = [daemon.endpoint, unused_endpoint()]
    name = next(name for name in REFS if rank(endpoints, name)[0] != daemon.endpoint)
    client.predict(name, shifted.rows[:100])
    with Client(endpoints, 0.5) as both, pytest.raises(TimeoutError, match=endpoints[1]):
        both.label(name, {"7": 0})


def test_watch_learns_of_every_withdrawn_label_so_that_no_crop_stays_marked(client, shifted):
    client.teach("withdrawn", shifted.rows[:300], shifted.labels[:300], REFS[:300])
    client.label("withdrawn", dict.fromkeys(REFS[:300]))
    assert len(client.kept("withdrawn")) == 256
    kept = client.kept("withdrawn", withdrawn=True)
    assert {row.ref: row.labelled for row in kept} == dict.fromkeys(REFS[:300], False)
