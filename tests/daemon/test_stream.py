"""Wherever a stream's adapter fails, the error stays with that stream."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from harness.states import lone_stream
from streamda import Adapter
from streamda.daemon.link import Batch
from streamda.wire.messages import Refusal


@pytest.fixture
def batch(shifted):
    return Batch("", shifted.rows[:200].tobytes(), None, {})


@pytest.fixture
def stream(model, batch):
    stream = lone_stream(model)
    stream.learn(batch)
    assert pickle.loads(stream.update().predictor).kind == "aligned"
    return stream


def assert_falls_back(stream, cause):
    assert pickle.loads(stream.update().predictor).kind == "source"
    assert cause in json.loads(bytes(stream.report("off", decisions=False)))["error"]
    assert stream.state() is None
    stream.control("reset")
    assert stream.error is None


@pytest.mark.parametrize(
    ("method", "use"),
    [
        ("partial_fit", lambda stream, batch: stream.learn(batch)),
        ("status", lambda stream, batch: stream.learn(batch)),
        ("state", lambda stream, _: stream.state()),
        ("tuning_input", lambda stream, _: stream.tuning_input()),
        ("offer", lambda stream, _: stream.offer(None, 0)),
        ("freeze", lambda stream, _: stream.control("freeze")),
        ("reset", lambda stream, _: stream.control("reset")),
    ],
)
def test_an_adapter_that_fails_gives_way_to_the_source(stream, batch, monkeypatch, method, use):
    def fail_once(*_):
        monkeypatch.undo()
        raise np.linalg.LinAlgError("did not converge")

    monkeypatch.setattr(Adapter, method, fail_once)
    use(stream, batch)
    assert_falls_back(stream, "did not converge")


def unsigned(labels):
    """Labels as the server hands them over when it has no keys."""
    return labels and [None if label is None else (label, None) for label in labels]


def test_rows_that_are_held_back_show_in_status_and_change_nothing_that_is_learned(model, shifted):
    stream, adapter = lone_stream(model), Adapter(model)
    for number, row in enumerate(shifted.rows[:699, None]):
        labels = [number % 3] if number % 50 == 49 else None
        refs = [f"{number}.jpg"] if number % 7 == 0 else None
        stream.learn(Batch("", row.tobytes(), unsigned(labels), {}, refs, first=number))
        adapter.partial_fit(row, labels, refs)
        stream.update()
        report = json.loads(bytes(stream.report("off", decisions=False)))
        assert (report["rows"], report["version"]) == (number + 1, adapter.predictor.version)
    assert stream.status.rows < 699
    assert stream.state().adapter.counts.rows == 699
    assert (stream.status, stream.ask(Adapter.refs)) == (adapter.status(), adapter.refs())


def test_a_batch_that_is_cut_into_blocks_keeps_each_label_and_ref_with_its_row(model, shifted):
    rows, refs = shifted.rows[:100], [f"{number}.jpg" for number in range(100)]
    labels = [number % 3 if number % 5 == 0 else None for number in range(100)]
    stream, rest, parts = (
        lone_stream(model),
        Batch("", rows.tobytes(), unsigned(labels), {}, refs),
        0,
    )
    while rest:
        first, rest = stream.cut(rest)
        stream.learn(first)
        parts += 1
    whole = Adapter(model).partial_fit(rows, labels, refs)
    assert (parts, stream.status) == (13, whole.status())
    assert stream.ask(Adapter.labelled)[1:] == whole.labelled()[1:]


def test_labels_outlast_an_error_and_the_reset_after_it(stream, batch, shifted, monkeypatch):
    stream.tell(lambda adapter: adapter.teach(shifted.rows[-3:], [0, 1, 2]))
    monkeypatch.setattr(Adapter, "partial_fit", lambda *_: 1 / 0)
    stream.learn(batch)
    stream.learn(Batch("", shifted.rows[-4].tobytes(), unsigned([3]), {}, first=9000))
    with pytest.raises(Refusal, match="learning stopped"):
        stream.tell(lambda adapter: adapter.teach(shifted.rows[:1], [0]))
    stream.control("reset")
    assert stream.ask(Adapter.labelled).labels == [0, 1, 2, 3]


def test_a_model_that_cannot_be_sent_to_the_server_gives_way_to_the_source(stream):
    stream.predictor = replace(stream.predictor, network=lambda: None)
    assert_falls_back(stream, "lambda")


def test_a_rollback_with_nothing_to_go_back_to_is_refused_and_is_no_error(model):
    stream = lone_stream(model)
    with pytest.raises(Refusal, match="no earlier version"):
        stream.control("rollback")
    assert stream.error is None


def test_the_wait_between_fruitless_tunings_outlasts_a_restart(model):
    stream, restarted = lone_stream(model), lone_stream(model)
    for _ in range(3):
        stream.mark_tuned()
    restarted.restore(stream.state())
    assert restarted.tuned.misses(restarted.status) == 3
