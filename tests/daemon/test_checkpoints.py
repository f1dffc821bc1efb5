from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.states import feed, lone_stream
from streamda.daemon.learner import saving
from streamda.daemon.learner.saving import QUIET_PERIODS, Saver
from streamda.daemon.link import Batch
from streamda.daemon.storage.store import Store

PERIOD = 300


@pytest.mark.parametrize(
    ("age", "labels", "periods"),
    [(100, None, 1), (3000, None, QUIET_PERIODS), (3000, [(0, None)], 1)],
    ids=["young", "settled", "settled, with a new label"],
)
def test_only_a_settled_stream_with_no_news_waits_for_its_checkpoint(
    world, model, rng, tmp_path, monkeypatch, age, labels, periods
):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(saving, "time", clock)
    rows, stream, now = world.draw(age + 1, rng)[0], lone_stream(model, "gate"), 0
    with closing(Store(tmp_path)) as store:
        saver = Saver(store, PERIOD, lambda: None)
        feed(stream, Batch("gate", rows[:age].tobytes(), None, {}))
        saver.save(stream, checkpoint=True)
        saver.finish()
        feed(stream, Batch("gate", rows[age:].tobytes(), labels, {}))
        saver.changed(stream)
        while store.find(model.fingerprint, "gate").adapter.counts.rows == age:
            now += PERIOD
            assert saver.age() <= PERIOD
            assert now <= periods * PERIOD
            saver.advance()
            saver.finish()
    assert now == periods * PERIOD
