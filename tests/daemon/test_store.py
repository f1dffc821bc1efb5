import errno
import os
import stat
import struct
import tracemalloc
import zlib
from contextlib import closing
from hashlib import sha256

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from msgspec import msgpack
from msgspec.structs import replace

from harness.states import feed, lone_stream
from streamda import SourceModel
from streamda.daemon.link import Batch
from streamda.daemon.storage import checkpoint, frames
from streamda.daemon.storage.checkpoint import Progress
from streamda.daemon.storage.store import Store

MODEL, OTHER_MODEL = "ab" * 32, "cd" * 32
STATE = lone_stream(SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], [0, 0, 1, 1])).state()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state")) as store:
        assert steps(store) == {}
        for model in MODEL, OTHER_MODEL:
            (store.folder / f"model-{model[:16]}").mkdir()
        yield store


def save(store, name, step, model=MODEL):
    store.save(model, name, replace(STATE, progress=Progress(rows_lost=step)))


def save_twice(store, name="gate"):
    """Checkpoints of steps 1 and 2; returns the files of the newest and the previous."""
    for step in (1, 2):
        save(store, name, step)
    (newest,) = store.folder.glob(f"model-{MODEL[:16]}/{name}-*.state")
    return newest, newest.with_suffix(".previous")


def steps(store, model=MODEL):
    return {name: states[model].progress.rows_lost for name, states in store.load_streams([model])}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sealed(body, *, format=frames.FORMAT, declared=None):
    """A checkpoint with a true checksum, laid out as the docs say."""
    header = struct.pack(
        "<I32sQQ", format, sha256(MODEL.encode()).digest(), declared or len(body), 0
    )
    return b"STREAMDA" + struct.pack("<I", zlib.crc32(header + body)) + header + body


def array(dtype, shape, order, values):
    return msgpack.Ext(1, msgpack.encode([dtype, shape, order, values]))


def test_a_stream_comes_back_bit_for_bit_and_goes_on_alike(store, model, shifted):
    first, second = lone_stream(model), lone_stream(model)
    feed(first, Batch("", shifted.rows[:301].tobytes(), None, {"edge": 2**63 - 1}))
    store.save(MODEL, "gate", first.state())
    second.restore(second.source, store.find(MODEL, "gate"))
    assert second.progress == first.progress
    for stream in (first, second):
        feed(stream, Batch("", shifted.rows[301:].tobytes(), None, {}, first=301))
        stream.learn_held()
    assert second.status == first.status
    assert (second.predictor.weights == first.predictor.weights).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(hnp.arrays(st.sampled_from(["f2", "f4", "i8", "?"]), hnp.array_shapes(min_side=0)))
def test_arrays_keep_their_values_and_memory_order_and_are_writable(values):
    for sent in (values, values.T, values[::-1]):
        packed = msgpack.encode(sent, enc_hook=frames.pack_array)
        found = msgpack.decode(packed, ext_hook=frames.unpack_array)
        assert (found.dtype, found.shape, found.tobytes()) == (
            sent.dtype,
            sent.shape,
            sent.tobytes(),
        )
        assert found.flags.writeable and found.flags.aligned
        assert found.flags.f_contiguous >= sent.flags.f_contiguous


def test_stream_names_never_act_as_paths(store, tmp_path):
    names = ["../up", "/root", ".", "..", "*", "-rf", "a/b", "a b", "A b", "门" * 256, "lock"]
    for step, name in enumerate(names):
        save(store, name, step)
    store.delete("*")
    assert steps(store) == {name: step for step, name in enumerate(names) if name != "*"}
    parents = {path.parent for path in contents(tmp_path) if path.name != "lock"}
    assert parents == {store.folder / f"model-{MODEL[:16]}"}


def test_no_checkpoint_counts_as_saved_once_its_models_folder_has_gone(store):
    save_twice(store)[0].parent.rename(store.folder / "away")
    with pytest.raises(FileNotFoundError):
        save(store, "gate", 3)


def test_only_the_owner_can_read_the_state_whatever_the_umask(tmp_path):
    umask = os.umask(0)
    try:
        with closing(Store(tmp_path / "state")) as store:
            store.save_model(MODEL, b"a model")
            save_twice(store)
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_a_checkpoint_reaches_the_disk_before_it_replaces_the_last(store, monkeypatch):
    newest, _ = save_twice(store)
    before, seen = newest.read_bytes(), []

    def fsync(descriptor):
        seen.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), newest.read_bytes() == before))

    monkeypatch.setattr(os, "fsync", fsync)
    save(store, "gate", 3)
    assert seen == [(False, True), (True, False)]


def test_a_flipped_bit_anywhere_costs_one_checkpoint_and_is_set_aside(store):
    newest, _ = save_twice(store)
    save(store, "lobby", 7)
    whole = newest.read_bytes()
    for position in [*range(64), *range(64, len(whole), len(whole) // 50)]:
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        newest.write_bytes(damaged)
        assert steps(store) == {"gate": 1, "lobby": 7}
        assert newest.with_suffix(".state.damaged").read_bytes() == damaged


@pytest.mark.parametrize("length", [0, 7, 63, 64, 100, -1])
def test_a_truncated_file_falls_back_to_the_previous(store, length, caplog):
    newest, _ = save_twice(store)
    newest.write_bytes(newest.read_bytes()[:length])
    assert steps(store) == {"gate": 1}
    assert newest.name in caplog.text


def test_a_stream_takes_four_files_at_most_however_often_it_is_damaged(store):
    for _ in range(5):
        for path in save_twice(store):
            path.write_bytes(b"damaged")
        assert steps(store) == {}
    newest, _ = save_twice(store)
    assert len(list(newest.parent.iterdir())) == 4


def test_a_checkpoint_copied_over_another_streams_is_not_taken_for_it(store):
    gate, _ = save_twice(store, "gate")
    lobby, _ = save_twice(store, "lobby")
    lobby.write_bytes(gate.read_bytes())
    assert steps(store) == {"gate": 2, "lobby": 1}


def test_a_file_written_from_the_documented_layout_loads(store):
    newest, _ = save_twice(store)
    body = msgpack.encode(
        {"stream": "gate", "state": replace(STATE, progress=Progress(rows_lost=9))},
        enc_hook=lambda a: (
            a.item() if np.isscalar(a) else array(a.dtype.str, a.shape, "C", a.tobytes())
        ),
    )
    newest.write_bytes(sealed(body))
    assert steps(store) == {"gate": 9}


@pytest.mark.parametrize(
    "content",
    [
        sealed(b"", declared=2**60),
        sealed(b"", declared=2**27),
        sealed(msgpack.encode({"state": {"adapter": array("<f4", [2**20, 2**20], "C", b"1234")}})),
        sealed(msgpack.encode({"state": {"adapter": array("|O", [1], "C", b"12345678")}})),
        sealed(b"\x81\xa1x" + b"\x91" * 50_000),
        sealed(msgpack.encode({"stream": 3, "state": []})),
        sealed(b"[" * 50_000, format=1),
    ],
    ids=["file", "file-within-limit", "shape", "pointers", "depth", "types", "depth-in-format-1"],
)
def test_absurd_declarations_are_refused_before_anything_is_allocated(store, content):
    newest, _ = save_twice(store)
    newest.write_bytes(content)
    tracemalloc.start()
    found, (_, peak) = steps(store), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == {"gate": 1}
    assert peak < 2**20


def test_a_state_too_large_to_load_is_not_saved(store, monkeypatch):
    save_twice(store)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="at most 100 bytes"):
        patch.setattr(checkpoint, "MAX_BYTES", 100)
        save(store, "gate", 3)
    assert steps(store) == {"gate": 2}


def test_a_full_disk_leaves_both_checkpoints_and_no_litter(store, monkeypatch):
    save_twice(store)
    before = contents(store.folder)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(store, "gate", 3)
    assert contents(store.folder) == before


def test_a_newer_format_stops_the_start_and_is_left_untouched(store):
    newest, _ = save_twice(store)
    newest.write_bytes(sealed(b"from the future", format=99))
    before = contents(store.folder)
    with pytest.raises(ValueError, match="state format 99"):
        steps(store)
    assert contents(store.folder) == before


def test_each_model_has_its_own_streams_and_an_unused_one_is_reported(store, caplog):
    newest, _ = save_twice(store)
    assert steps(store, OTHER_MODEL) == {}
    save(store, "gate", 7, OTHER_MODEL)
    assert (steps(store), steps(store, OTHER_MODEL)) == ({"gate": 2}, {"gate": 7})
    store.report_unused([OTHER_MODEL])
    (message,) = caplog.messages
    assert f"{newest.parent} holds state learned with another source model" in message


def test_state_moved_into_another_models_folder_stops_the_start(store):
    newest, _ = save_twice(store)
    newest.parent.rename(store.folder / f"model-{OTHER_MODEL[:16]}")
    with pytest.raises(ValueError, match="another source model"):
        steps(store, OTHER_MODEL)


def test_a_folder_has_one_user_at_a_time(store, monkeypatch):
    monkeypatch.setattr("streamda.daemon.storage.store.LOCK_SECONDS", 0.1)
    with pytest.raises(OSError, match="another streamda daemon"):
        Store(store.folder)
    store.close()
    Store(store.folder).close()


def test_a_stream_is_deleted_under_one_model_or_under_all_and_nothing_else_is(store):
    save_twice(store)[0].write_bytes(b"damaged")
    assert (steps(store), steps(store, OTHER_MODEL)) == ({"gate": 1}, {})
    save_twice(store)
    lobby = save_twice(store, "lobby")
    for name in ("gate", "lobby"):
        save(store, name, 1, OTHER_MODEL)
    assert store.delete("lobby", [OTHER_MODEL])
    assert store.delete("gate")
    assert not store.delete("gate")
    assert set(contents(store.folder)) == {*lobby, store.folder / "lock"}


def test_a_crash_between_the_two_renames_leaves_the_last_finished_checkpoint(store):
    newest, previous = save_twice(store)
    store.close()
    newest.replace(previous)
    newest.with_suffix(".partial").write_bytes(b"never renamed")
    with closing(Store(store.folder)) as reopened:
        assert steps(reopened) == {"gate": 2}
    assert list(newest.parent.iterdir()) == [previous]
