import errno
import threading
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from harness.local_daemon import LocalDaemon
from harness.states import feed, lone_stream
from streamda import SourceModel
from streamda.daemon.learner import saving
from streamda.daemon.learner.rollouts import end_switch, start_rollout, switch_next
from streamda.daemon.learner.saving import PAUSE_SECONDS, QUIET_PERIODS, Saver
from streamda.daemon.link import Batch
from streamda.daemon.registry import Source
from streamda.daemon.storage.records import RecordFolder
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
        store.save_model(model.fingerprint, b"a model")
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


@pytest.mark.parametrize("is_full", [False, True], ids=["with room", "on a full disk"])
def test_a_flood_of_labelled_rows_is_written_once_a_pause_and_its_last_label_too(
    model, shifted, tmp_path, monkeypatch, is_full
):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(saving, "time", clock)
    stream, now = lone_stream(model, "gate"), 0.0
    full = OSError(errno.ENOSPC, "No space left on device") if is_full else None
    with closing(Store(tmp_path)) as store:
        store.save_model(model.fingerprint, b"a model")
        saver = Saver(store, PERIOD, lambda: None)
        stream.on_change = saver.changed
        with patch.object(store.records, "save", side_effect=full or store.records.save) as save:
            for number, row in enumerate(shifted.rows[:7]):
                feed(stream, Batch("gate", row.tobytes(), [(0, None)], {}, first=number))
                saver.advance()
                saver.finish()
        assert save.call_count == 1
        now += PAUSE_SECONDS
        saver.advance()
        saver.finish()
    assert RecordFolder(tmp_path / "records").saved["gate"][-1].ref.startswith("6~")


def test_a_rollout_does_not_wait_for_the_disk_but_counts_a_stream_until_it_is_saved(
    world, model_path, shifted, rng, tmp_path
):
    daemon, disk = LocalDaemon(model_path, tmp_path), threading.Event()
    daemon.ask("predict", "gate", shifted.rows[:8].tobytes(), shape=(8, 48))
    fleet, model = daemon.fleet, SourceModel.fit(*world.draw(200, rng))
    start_rollout(fleet, Source(model, fleet.settings.adaptation(), "source"), b"model", None)
    fleet.saver.afterwards(lambda: disk.wait(60))
    switch_next(fleet)
    end_switch(fleet)
    pending = fleet.pending("source")
    disk.set()
    fleet.saver.finish()
    end_switch(fleet)
    assert (pending, fleet.pending("source")) == (1, 0)
    assert fleet.store.find(model.fingerprint, "gate")
