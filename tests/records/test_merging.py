"""Copies of a record or a history merge to one result, in any order and any number of times."""

from itertools import permutations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from streamda.records import history
from streamda.records.entries import KeptRow, Noted, VectorKind
from streamda.records.history import HOUR, Event, Hour
from streamda.records.record import Record
from tests.adaptation.cameras import leaves

ROWS, COPIES = st.integers(0, 2), st.integers(0, 2)
ACTS = st.sampled_from(["freeze", "resume", "reset", "roll_back", "offer", "merge", 0, 1, None])


def row(number, **fields):
    values, kind = np.full(2, number, np.float32), VectorKind(2, None, None)
    return KeptRow(
        ref=str(number), digest=number, values=values, kind=kind, origin="chosen", **fields
    )


def content(record):
    return leaves({each.subject: each for each in record.entries()}), record.summary()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(COPIES, ACTS, ROWS), max_size=25))
def test_copies_without_clocks_whose_stamps_clash_merge_to_one_result(acts):
    copies = [Record(), Record(), Record()]
    for copy, act, number in acts:
        record = copies[copy]
        if act in ("freeze", "resume", "reset"):
            getattr(record, act)()
        elif act == "roll_back":
            record.roll_back(record.all_of(KeptRow), to_source=bool(number))
        elif act == "merge":
            record.merge(copies[number].entries())
        else:
            record.add(row(number) if act == "offer" else row(number, label=act, answered=True))
    results = []
    for order in permutations(copies):
        merged = Record()
        for record in (*order, order[0]):
            merged.merge(record.entries())
        results.append(content(merged))
    assert all(result == results[0] for result in results)


def test_a_later_offer_does_not_erase_a_label_but_a_later_withdrawal_does():
    now = iter(range(1, 100))
    here, there = (Record(clock=lambda: next(now)) for _ in range(2))
    here.add(row(7, label="busy", answered=True))
    there.add(row(7))
    there.merge(here.entries())
    assert there.all_of(KeptRow)[0].label == "busy"
    there.add(row(7, answered=True))
    there.merge(here.entries())
    assert there.all_of(KeptRow)[0].label is None


def test_the_later_decision_wins_even_if_the_clock_was_put_back():
    times = [1000.0]
    record = Record(clock=lambda: times[0])
    record.freeze()
    earlier, times[0] = record.entries(), 5.0
    record.resume()
    record.merge(earlier)
    assert (record.hold.frozen, record.all_of(Noted)[0].time) == (False, 5.0)


def test_the_hours_of_two_daemons_add_up_and_a_repeated_copy_counts_once():
    early = Hour(HOUR, "a", 10, (("free", 10),), 10, 1, 10, 5.0, 1)
    late = Hour(HOUR, "a", 30, (("free", 20), ("busy", 10)), 30, 3, 30, 18.0, 2)
    other = Hour(HOUR, "b", 10, (("busy", 10),), 10, 5, 10, 10.0, 0)
    (hour,) = history.summarise([late, other, early, late])["hours"]
    assert hour == {
        "time": HOUR,
        "rows": 40,
        "answers": {"free": 20, "busy": 20},
        "changed": 0.2,
        "health": 0.7,
        "refreshes": 2,
    }


def test_the_history_keeps_over_thirty_days_and_a_flapping_feed_pushes_out_no_decision():
    hours = [Hour(HOUR * number, "a", 1) for number in range(24 * 90)]
    frozen = Event(0.0, "control", "an operator froze the stream", 3)
    flaps = [Event(float(time), "feed", "stuck", 3) for time in range(1, 5000)]
    found = history.summarise([*hours, frozen, *flaps])
    assert [each["time"] for each in found["hours"]] == [x.start for x in hours[-24 * 35 :]]
    assert (len(found["events"]), found["events"][0]["kind"]) == (1025, "control")
