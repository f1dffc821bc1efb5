from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamda.daemon.counters import SKIPPED
from streamda.daemon.server.backlog import TURN_ROWS, Backlog, Queue


def queues(count, width=1):
    source = SimpleNamespace(width=width, fingerprint="")
    return [Queue(f"{width}/{n}", source, [0] * (SKIPPED + 1), {}) for n in range(count)]


def turns_of(backlog, streams):
    named = {queue.name: queue for queue in streams}
    return {named[batch.name]: batch for batch in backlog.take()}


def numbered(start, count):
    return np.arange(start, start + count, dtype=np.float32)[:, None]


def numbers(rows):
    return np.frombuffer(rows, np.float32).astype(int).tolist()


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.none() | st.tuples(st.integers(0, 2), st.integers(1, 700), st.booleans())))
def test_each_row_is_handed_over_once_in_order_with_its_label_or_has_none_and_is_skipped(steps):
    backlog, streams = Backlog(megabytes=1), queues(3)
    truth, handed = {queue: [] for queue in streams}, {queue: [] for queue in streams}

    def take():
        for queue, turn in turns_of(backlog, streams).items():
            rows, labels, refs = turn.rows, turn.labels, turn.refs
            assert numbers(rows) == (refs or [turn.first + n for n in range(len(rows) // 4)])
            handed[queue] += numbers(rows)
            expected = [truth[queue][number] for number in numbers(rows)]
            assert (labels or [None] * len(numbers(rows))) == expected

    for step in steps:
        if step is None:
            take()
            continue
        queue, size, labelled = streams[step[0]], *step[1:]
        start = len(truth[queue])
        labels = (
            [(n, None) if n % 7 == 0 else None for n in range(start, start + size)]
            if labelled
            else None
        )
        truth[queue] += labels or [None] * size
        backlog.add(queue, numbered(start, size), labels)
        assert backlog.rows == sum(x.size for each in streams for x in each.spared + each.turns)
        assert sum(each.bytes for each in streams) <= 1e6
    while backlog.rows:
        take()
    for queue in streams:
        assert handed[queue] == sorted(set(handed[queue]))
        assert len(handed[queue]) + queue.counts[SKIPPED] == len(truth[queue])
        assert {label[0] for label in truth[queue] if label} <= set(handed[queue])


def test_labelled_rows_keep_their_refs_and_are_taken_until_they_fill_their_own_memory(monkeypatch):
    monkeypatch.setattr("streamda.daemon.server.backlog.SPARED_BYTES", 10**6)
    backlog, (queue,) = Backlog(megabytes=1), queues(1)
    while backlog.takes_labels:
        backlog.add(queue, numbered(0, 2), [None, "busy"], ["a.jpg", "b.jpg"])
    assert 1500 < backlog.rows < 2100
    (turn,) = backlog.take()
    rows, labels, refs = turn.rows, turn.labels, turn.refs
    assert set(zip(numbers(rows), labels, refs, strict=True)) == {(1, "busy", "b.jpg")}
    assert backlog.takes_labels


def test_a_full_queue_costs_the_loudest_stream_its_oldest_rows():
    backlog, (quiet, loud) = Backlog(megabytes=1), queues(2)
    backlog.add(quiet, numbered(0, 100), None)
    for start in range(0, 10_000, 50):
        backlog.add(loud, numbered(start, 50), None)
    turns = turns_of(backlog, [quiet, loud])
    assert numbers(turns[quiet].rows) == list(range(100))
    assert numbers(turns[loud].rows)[0] == loud.counts[SKIPPED] > 9000


def test_streams_take_turns_whatever_they_have_waiting():
    backlog, streams = Backlog(megabytes=100), queues(3)
    for queue, turns in zip(streams, (4, 1, 2), strict=True):
        backlog.add(queue, numbered(0, turns * TURN_ROWS), None)
    order = []
    while backlog.rows:
        order += [streams.index(queue) for queue in turns_of(backlog, streams)]
    assert order == [0, 1, 2, 0, 2, 0, 0]


def test_later_messages_do_not_hold_up_a_sync():
    backlog, (first, second) = Backlog(megabytes=100), queues(2)
    backlog.add(first, numbered(0, 5), None)
    moment = backlog.arrivals
    assert backlog.holds(moment, None)
    assert not backlog.holds(moment, second)
    backlog.take()
    backlog.add(first, numbered(5, 5), None)
    assert not backlog.holds(moment, None)


def test_of_streams_of_different_widths_the_one_that_takes_most_memory_loses_rows():
    backlog, (narrow,), (wide,) = Backlog(megabytes=2), queues(1), queues(1, width=2048)
    backlog.add(narrow, numbered(0, 600), None)
    for _ in range(30):
        backlog.add(wide, np.zeros((10, 2048), np.float32), None)
    assert narrow.counts[SKIPPED] == 0 < wide.counts[SKIPPED]


def test_rows_are_due_once_enough_have_gathered_and_an_urgent_stream_goes_first():
    backlog, streams = Backlog(megabytes=100), queues(2000)
    backlog.add(streams[0], numbered(0, 1), None)
    assert backlog.seconds_until_due() <= 0.05
    for queue in streams[1:]:
        backlog.add(queue, numbered(0, 1), None)
    assert backlog.take(urgent=streams[-1])[0].name == streams[-1].name
    for queue in streams:
        backlog.add(queue, numbered(0, 16), None)
    assert backlog.seconds_until_due() == 0
