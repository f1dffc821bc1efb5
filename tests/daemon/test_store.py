import errno
import json
import os
import stat
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from streamda.daemon.storage import checkpoint as store_format
from streamda.daemon.storage.store import Store

MODEL, OTHER_MODEL = "ab" * 32, "cd" * 32


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state", MODEL) as store:
        yield store


def save_twice(store, name="gate"):
    """Checkpoints of steps 1 and 2; returns the files of the newest and the previous."""
    for step in (1, 2):
        store.save(name, {"step": step, "rows": np.full((4, 3), step, np.float32)})
    (newest,) = store.folder.glob(f"model-{MODEL[:16]}/{name}-*.state")
    return newest, newest.with_suffix(".previous")


def steps(store):
    return {name: state["step"] for name, state in store.load()}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sealed(tree, tensors, *, format=store_format.FORMAT, declared=None):
    """A checkpoint with a true checksum, laid out as the docs say."""
    sizes = declared or (len(tree), len(tensors))
    body = struct.pack("<I32sQQ", format, store_format.model_digest(MODEL), *sizes) + tree + tensors
    return b"STREAMDA" + struct.pack("<I", zlib.crc32(body)) + body


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
    else:
        assert repr(found) == repr(expected)


dtypes = st.sampled_from(["f2", "f4", "f8", "i8", "u1", "?"])
arrays = hnp.arrays(dtypes, hnp.array_shapes(min_dims=0, min_side=0, max_side=4))
leaves = (
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary())
    | arrays
    | arrays.map(np.transpose)
    | st.floats(width=32).map(np.float32)
)
tree_keys = st.sampled_from(["dict", "array", "bytes", "scalar"]) | st.text(max_size=3)
trees = st.recursive(
    leaves,
    lambda tree: st.lists(tree, max_size=3) | st.dictionaries(tree_keys, tree, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.dictionaries(tree_keys, trees, max_size=3))
def test_any_state_comes_back_bit_for_bit(tmp_path_factory, state):
    with Store(tmp_path_factory.mktemp("state"), MODEL) as store:
        store.save("gate", state)
        assert_same(dict(store.load()), {"gate": state})


def test_arrays_come_back_writable_and_in_their_memory_order(store):
    rows = np.arange(24.0).reshape(4, 6)
    store.save("gate", {"rows": rows, "columns": np.asfortranarray(rows), "view": rows[::-1, ::2]})
    state = dict(store.load())["gate"]
    assert state["rows"].flags.c_contiguous and state["columns"].flags.f_contiguous
    assert all(array.flags.writeable and array.flags.aligned for array in state.values())
    np.testing.assert_array_equal(state["columns"], rows)
    np.testing.assert_array_equal(state["view"], rows[::-1, ::2])


def test_stream_names_never_act_as_paths(store, tmp_path):
    names = ["../up", "/root", ".", "..", "*", "-rf", "a/b", "a b", "A b", "门" * 256, "lock"]
    for step, name in enumerate(names):
        store.save(name, {"step": step})
    store.forget("*")
    assert steps(store) == {name: step for step, name in enumerate(names) if name != "*"}
    parents = {path.parent for path in contents(tmp_path) if path.name != "lock"}
    assert parents == {store.folder / f"model-{MODEL[:16]}"}


def test_only_the_owner_can_read_the_state_whatever_the_umask(tmp_path):
    umask = os.umask(0)
    try:
        with Store(tmp_path / "state", MODEL) as store:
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
    store.save("gate", {"step": 3})
    assert seen == [(False, True), (True, False)]


def test_a_flipped_bit_anywhere_costs_one_checkpoint_and_is_set_aside(store):
    newest, _ = save_twice(store)
    store.save("lobby", {"step": 7})
    store.close()
    whole = newest.read_bytes()
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        newest.write_bytes(damaged)
        with Store(store.folder, MODEL) as reopened:
            assert steps(reopened) == {"gate": 1, "lobby": 7}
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


def tensors_declaring(shape, length=None):
    index = json.dumps({"0": {"dtype": "F32", "shape": shape, "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", length or len(index)) + index + bytes(4)


TREE = b'{"stream": "gate", "state": {"dict": {"step": 9, "rows": {"array": "0"}}}}'


def test_a_file_written_from_the_documented_layout_loads(store):
    newest, _ = save_twice(store)
    newest.write_bytes(sealed(TREE, tensors_declaring([1])))
    assert steps(store) == {"gate": 9}


@pytest.mark.parametrize(
    "content",
    [
        sealed(TREE, b"", declared=(len(TREE), 2**60)),
        sealed(TREE, b"", declared=(len(TREE), 2**27)),
        sealed(TREE, tensors_declaring([2**20, 2**20])),
        sealed(TREE, tensors_declaring([1], length=2**40)),
        sealed(b"[" * 50_000, tensors_declaring([1])),
        sealed(b'{"stream": 3, "state": []}', tensors_declaring([1])),
        sealed(TREE.replace(b"9", b'{"array": "0"}'), tensors_declaring([1])),
    ],
    ids=["file", "file-within-limit", "shape", "index", "depth", "types", "array-used-twice"],
)
def test_absurd_declarations_are_refused_before_anything_is_allocated(store, content):
    newest, _ = save_twice(store)
    newest.write_bytes(content)
    tracemalloc.start()
    found, (_, peak) = steps(store), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == {"gate": 1}
    assert peak < 2**20


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 140), st.integers(0, 4), st.binary(max_size=4))
def test_a_sealed_file_of_any_content_is_read_or_called_damaged(
    tmp_path_factory, position, removed, inserted
):
    body = bytearray(TREE + tensors_declaring([1]))
    body[position : position + removed] = inserted
    cut = len(TREE) + (len(inserted) - removed) * (position < len(TREE))
    path = tmp_path_factory.getbasetemp() / "mutated.state"
    path.write_bytes(sealed(body[:cut], body[cut:]))
    try:
        name, state = store_format.read(path)
    except store_format.Damaged:
        return
    assert isinstance(name, str) and isinstance(state, dict)


def test_a_state_too_large_to_load_is_not_saved(store, monkeypatch):
    save_twice(store)
    monkeypatch.setattr(store_format, "MAX_BYTES", 1000)
    with pytest.raises(OSError, match="at most 1,000 bytes"):
        store.save("gate", {"step": 3, "rows": np.zeros(1000)})
    assert steps(store) == {"gate": 2}


def test_a_full_disk_leaves_both_checkpoints_and_no_litter(store, monkeypatch):
    save_twice(store)
    before = contents(store.folder)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        store.save("gate", {"step": 3})
    assert contents(store.folder) == before


def test_a_newer_format_stops_the_start_and_is_left_untouched(store):
    newest, _ = save_twice(store)
    store.close()
    newest.write_bytes(sealed(b"from the future", b"", format=99))
    before = contents(store.folder)
    with pytest.raises(ValueError, match="state format 99"):
        Store(store.folder, MODEL)
    assert contents(store.folder) == before


def test_an_older_format_passes_through_each_later_upgrade_in_order(store, monkeypatch):
    upgrades = [lambda state, n=n: {"step": 10 * state["step"] + n} for n in (1, 2)]
    for format, stream in enumerate(("old", "middle", "new"), 1):
        monkeypatch.setattr(store_format, "FORMAT", format)
        store.save(stream, {"step": 9})
    store.close()
    monkeypatch.setattr(store_format, "UPGRADES", upgrades)
    with Store(store.folder, MODEL) as reopened:
        assert steps(reopened) == {"old": 912, "middle": 92, "new": 9}


def test_another_model_starts_afresh_says_so_and_leaves_the_old_state(store, caplog):
    newest, _ = save_twice(store)
    store.close()
    before = contents(newest.parent)
    with Store(store.folder, OTHER_MODEL) as other:
        assert steps(other) == {}
        for step in range(3):
            other.save("gate", {"step": step})
    assert f"{newest.parent} holds state learned with another source model" in caplog.text
    assert contents(newest.parent) == before


def test_state_moved_into_another_models_folder_stops_the_start(store):
    newest, _ = save_twice(store)
    store.close()
    newest.parent.rename(store.folder / f"model-{OTHER_MODEL[:16]}")
    with pytest.raises(ValueError, match="another source model"):
        Store(store.folder, OTHER_MODEL)


def test_a_folder_has_one_user_at_a_time(store):
    with pytest.raises(OSError, match="another streamda daemon"):
        Store(store.folder, OTHER_MODEL, patience=0)
    store.close()
    Store(store.folder, OTHER_MODEL, patience=0).close()


def test_forget_deletes_every_copy_under_every_model_and_nothing_else(store):
    save_twice(store)[0].write_bytes(b"damaged")
    assert steps(store) == {"gate": 1}
    save_twice(store)
    lobby = save_twice(store, "lobby")
    store.close()
    with Store(store.folder, OTHER_MODEL) as other:
        other.save("gate", {"step": 1})
        assert other.forget("gate")
        assert not other.forget("gate")
    assert set(contents(store.folder)) == {*lobby, store.folder / "lock"}


def test_a_crash_between_the_two_renames_leaves_the_last_finished_checkpoint(store):
    newest, previous = save_twice(store)
    store.close()
    newest.replace(previous)
    newest.with_suffix(".partial").write_bytes(b"never renamed")
    with Store(store.folder, MODEL) as reopened:
        assert steps(reopened) == {"gate": 2}
    assert list(newest.parent.iterdir()) == [previous]
