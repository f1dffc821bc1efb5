"""Wherever a stream's adapter fails, the error stays with that stream."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from harness.local_daemon import LocalDaemon
from harness.states import feed, lone_stream
from streamda import Adapter
from streamda.daemon.link import Batch
from streamda.wire.messages import Refusal


@pytest.fixture
def batch(shifted):
    return Batch("", shifted.rows[:200].tobytes(), None, {})


@pytest.fixture
def daemon(model_path, shifted, tmp_path):
    daemon = LocalDaemon(model_path, tmp_path)
    daemon.ask("predict", "gate", shifted.rows[200:400].tobytes(), shape=(200, 48))
    yield daemon
    daemon.stop(kill=True)


@pytest.fixture
def stream(daemon):
    stream = daemon.fleet.streams["gate"]
    assert pickle.loads(stream.update().predictor).kind == "aligned"
    return stream


def assert_falls_back(daemon, stream, cause):
    assert pickle.loads(stream.update().predictor).kind == "source"
    assert cause in daemon.ask("status")[0]["streams"]["gate"]["error"]
    assert stream.state() is None
    daemon.ask("control", "gate", action="reset")
    assert stream.error is None


def refused(use, *arguments):
    with pytest.raises(Refusal, match="did not converge"):
        use(*arguments)


@pytest.mark.parametrize(
    ("method", "use"),
    [
        ("partial_fit", feed),
        ("status", feed),
        ("state", lambda stream, _: stream.state()),
        ("tuning_input", lambda stream, _: refused(stream.ask, Adapter.tuning_input)),
        ("follow_record", lambda stream, _: stream.change(Adapter.follow_record)),
        ("freeze", lambda stream, _: refused(stream.tell, Adapter.freeze)),
    ],
)
def test_an_adapter_that_fails_gives_way_to_the_source(
    daemon, stream, batch, monkeypatch, method, use
):
    def fail_once(*_):
        monkeypatch.undo()
        raise np.linalg.LinAlgError("did not converge")

    monkeypatch.setattr(Adapter, method, fail_once)
    use(stream, batch)
    assert_falls_back(daemon, stream, "did not converge")


def unsigned(labels):
    """Labels as the server hands them over when it has no keys."""
    return labels and [None if label is None else (label, None) for label in labels]


def test_rows_that_are_held_back_show_in_status_and_change_nothing_that_is_learned(model, shifted):
    stream, adapter = lone_stream(model), Adapter(model)
    for number, row in enumerate(shifted.rows[:699, None]):
        labels = [number % 3] if number % 50 == 49 else None
        refs = [f"{number}.jpg"] if number % 7 == 0 else None
        feed(stream, Batch("", row.tobytes(), unsigned(labels), {}, refs, first=number))
        adapter.partial_fit(row, labels, refs)
        stream.update()
        assert (stream.shown.rows, stream.status.version) == (number + 1, adapter.predictor.version)
    assert stream.status.rows < 699
    assert stream.state().adapter.counts.rows == 699
    assert (stream.status, stream.ask(Adapter.refs)) == (adapter.status(), adapter.refs())


def test_held_rows_keep_their_numbers_across_a_gap(model, shifted):
    stream = lone_stream(model)
    for first in 0, 2, 10:
        stream.hold(Batch("", shifted.rows[first : first + 2].tobytes(), None, {}, first=first))
    assert stream.ask(Adapter.refs) == ["0", "1", "2", "3", "10", "11"]


def test_a_batch_that_is_cut_into_blocks_keeps_each_label_ref_and_key_with_its_row(model, shifted):
    rows, refs = shifted.rows[:100], [f"{number}.jpg" for number in range(100)]
    labels = [number % 3 if number % 3 == 0 else None for number in range(100)]
    told = [None if x is None else (x, "ab"[number % 2]) for number, x in enumerate(labels)]
    feed(stream := lone_stream(model), Batch("", rows.tobytes(), told, {}, refs))
    whole = Adapter(model).partial_fit(rows, labels, refs)
    assert stream.ask(Adapter.labelled)[1:] == whole.labelled()[1:]
    assert stream.status == whole.status()
    assert "".join(each.key for each in stream.ask(Adapter.labels)) == "ab" * 17


def test_labels_outlast_an_error_and_the_reset_after_it(
    daemon, stream, batch, shifted, monkeypatch
):
    stream.tell(lambda adapter: adapter.teach(shifted.rows[-3:], [0, 1, 2]))
    monkeypatch.setattr(Adapter, "partial_fit", lambda *_: 1 / 0)
    feed(stream, batch)
    feed(stream, Batch("", shifted.rows[-4].tobytes(), unsigned([3]), {}, first=9000))
    with pytest.raises(Refusal, match="learning stopped"):
        stream.tell(lambda adapter: adapter.teach(shifted.rows[:1], [0]))
    daemon.ask("control", "gate", action="reset")
    assert stream.ask(Adapter.labelled).labels == [0, 1, 2, 3]


def test_a_model_that_cannot_be_sent_to_the_server_gives_way_to_the_source(daemon, stream):
    stream.predictor = replace(stream.predictor, network=lambda: None)
    assert_falls_back(daemon, stream, "lambda")


def test_a_rollback_with_nothing_to_go_back_to_is_refused_and_is_no_error(daemon):
    daemon.ask("report", "new")
    with pytest.raises(Refusal, match="no earlier version"):
        daemon.ask("control", "new", action="rollback")
    assert daemon.fleet.streams["new"].error is None


def test_a_stream_that_was_evicted_gives_no_number_to_a_second_row(daemon, model, shifted):
    daemon.fleet.evict("gate", model.fingerprint, had_rows=True)
    for name in "gate", "lobby":
        daemon.ask("predict", name, shifted.rows[0].tobytes(), shape=(1, 48))
    assert daemon.ask("refs", "gate")[0]["refs"][0].startswith("0~")
    assert daemon.ask("refs", "lobby")[0]["refs"] == ["0"]


def test_rows_that_wait_when_the_count_is_lost_keep_their_plain_refs(model, shifted):
    feed(stream := lone_stream(model), Batch("", shifted.rows[:2].tobytes(), None, {}))
    stream.lose_count("the sender is ahead")
    feed(stream, Batch("", shifted.rows[2].tobytes(), None, {}, first=2))
    assert stream.ask(Adapter.refs) == ["0", "1", f"2~{stream.journal.run}"]


def test_status_counts_rows_only_once_their_whole_blocks_are_learned(model, batch):
    (stream := lone_stream(model)).hold(batch)
    while stream.is_due:
        stream.update()
        assert stream.shown.rows < 200
        stream.learn_block()
    stream.update()
    assert stream.shown.rows == 200


def test_a_stand_in_is_dated_from_its_first_row_though_that_is_held(model, shifted):
    stream = lone_stream(model)
    for is_stand_in in True, False:
        feed(stream, Batch("", shifted.rows[0].tobytes(), None, {}, stand_in=is_stand_in))
        assert ("stand-in" in stream.journal.times) == is_stand_in


def test_the_streams_of_a_fleet_share_a_budget_for_their_held_rows(model, shifted, monkeypatch):
    monkeypatch.setattr("streamda.daemon.learner.stream.FEWEST_HELD_ROWS", 2)
    stream, rows = lone_stream(model), Batch("", shifted.rows[:2].tobytes(), None, {})
    for cameras, is_due in (100, False), (10**6, True):
        stream.hold(rows, cameras)
        assert stream.is_due == is_due


def test_a_command_that_takes_one_message_is_carried_out_whatever_it_says_of_parts(daemon):
    daemon.ask("control", "gate", action="forget", more=True)
    assert not daemon.fleet.streams


def test_a_rollback_says_which_labels_it_set_aside_and_which_stay_in_use(daemon, stream, shifted):
    stream.tell(lambda adapter: adapter.teach(shifted.rows[-3:], [0, 1, 2]))
    stream.change(lambda adapter: adapter.partial_fit(shifted.rows[400:528]))
    version = stream.status.version
    stream.tell(lambda adapter: adapter.teach(shifted.rows[-5:-3], [0, 1]))
    first, second = (daemon.ask("control", "gate", action="rollback")[0]["message"] for _ in "12")
    assert f"model {version}," in first and "2 label(s) are set aside" in first
    assert "3 label(s) stay in use" in first
    assert "no label was set aside; 3 label(s) stay in use" in second
