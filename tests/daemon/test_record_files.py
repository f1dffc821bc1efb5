"""The logs in which records and histories are kept."""

import numpy as np
import pytest

from streamda.daemon.storage import frames
from streamda.daemon.storage.records import RecordFolder
from streamda.records.entries import KeptRow, VectorKind
from streamda.records.history import HOUR, Hour, summarise


def label(number, stamp=1):
    values, kind = np.zeros(4, np.float32), VectorKind(4, None, None)
    return KeptRow(
        stamp=stamp,
        ref=str(number),
        digest=number,
        values=values,
        kind=kind,
        origin="taught",
        label=0,
    )


def refs(folder):
    return sorted(each.ref for entries in RecordFolder(folder).saved.values() for each in entries)


@pytest.fixture
def log(tmp_path):
    """It has had three writes, of which the last holds two labels."""
    folder, whole = RecordFolder(tmp_path), []
    for numbers in [0], [1], [2, 3]:
        whole = [*whole, *map(label, numbers)]
        folder.save("gate", whole)
    return next(tmp_path.iterdir())


def test_a_log_that_is_cut_anywhere_holds_whole_writes_and_is_not_called_damaged(log, tmp_path):
    whole, seen = log.read_bytes(), []
    for size in range(len(whole) + 1):
        log.write_bytes(whole[:size])
        if (found := "".join(refs(tmp_path))) not in seen:
            seen.append(found)
    assert seen == ["", "0", "01", "0123"]
    assert list(tmp_path.iterdir()) == [log]


def test_a_flipped_bit_costs_one_write_and_the_damaged_log_is_kept(log, tmp_path, caplog):
    damaged = bytearray(log.read_bytes())
    damaged[70] ^= 1
    log.write_bytes(damaged)
    assert refs(tmp_path) == ["1", "2", "3"]
    assert log.with_name(f"{log.name}.damaged").read_bytes() == damaged
    assert "may be lost" in caplog.text


def test_a_label_that_is_written_after_a_crash_is_not_hidden_by_a_torn_write(log, tmp_path):
    log.write_bytes(log.read_bytes()[:-5])
    folder = RecordFolder(tmp_path)
    folder.save("gate", [*folder.saved["gate"], label(9)])
    assert refs(tmp_path) == ["0", "1", "9"]
    assert list(tmp_path.iterdir()) == [log]


def test_a_log_of_a_later_release_stops_the_start(log, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(frames, "FORMAT", frames.FORMAT + 1)
        log.write_bytes(frames.seal("something new"))
    with pytest.raises(ValueError, match="run the release that wrote it"):
        refs(tmp_path)


def test_logs_stay_small_however_often_they_are_written(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    folder = RecordFolder(tmp_path)
    for stamp in range(6000):
        folder.save("gate", [label(0, stamp)])
        folder.add_history("gate", [Hour(stamp // 2 * HOUR, "a", stamp, ((0, 1),))])
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 150_000
    assert summarise(folder.history("gate"))["hours"][-1]["rows"] == 5999
    assert [
        each.stamp for entries in RecordFolder(tmp_path).saved.values() for each in entries
    ] == [5999]
