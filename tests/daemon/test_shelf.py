"""A large fleet keeps its streams' rows in a scratch file, which changes nothing that they do."""

import errno
import os

import numpy as np
import pytest

from harness.local_daemon import LocalDaemon
from harness.synthetic import Camera, World
from streamda import SourceModel
from streamda.daemon.learner import fleet
from streamda.daemon.storage.shelf import Shelf, Shelved

WIDTH = 600


def test_arrays_come_back_whole_while_others_take_the_freed_places(tmp_path, rng):
    shelf, kept, offsets = Shelf(tmp_path), {}, []
    for place in rng.integers(8, size=200):
        array = rng.integers(-99, 99, (rng.choice([32, 60, 64]), WIDTH), np.int8)
        kept[place] = array, shelf.put(array)
        offsets.append(kept[place][1]._offset)
        for original, shelved in kept.values():
            assert np.array_equal(shelved, original)
    assert len(set(offsets)) <= 2 * 9
    assert not list(tmp_path.iterdir())


def test_on_a_full_disk_an_array_stays_in_memory(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    array = np.ones((64, WIDTH), np.int8)
    for write in (refuse, lambda *_: 100):
        monkeypatch.setattr(os, "pwrite", write)
        assert Shelf(tmp_path).put(array) is array


def test_a_folder_that_takes_no_file_leaves_arrays_in_memory_until_it_does(tmp_path):
    shelf, array = Shelf(tmp_path / "later"), np.ones((64, WIDTH), np.int8)
    assert shelf.put(array) is array
    (tmp_path / "later").mkdir()
    assert isinstance(shelved := shelf.put(array), Shelved) and np.array_equal(shelved, array)


@pytest.fixture
def play(tmp_path, rng):
    world = World(WIDTH, 3)
    SourceModel.fit(*world.draw(300, rng)).save(tmp_path / "model")
    rows, labels = Camera(world, 0, 0).rows(2400)

    def play(folder):
        daemon = LocalDaemon(tmp_path / "model", tmp_path / folder)
        daemon.ask("predict", "other", rows[:8].tobytes(), shape=(8, WIDTH))
        for number, block in enumerate(np.split(rows, 120)):
            daemon.ask("predict", "gate", block.tobytes(), shape=block.shape)
            if number == 100:
                daemon.stop(kill=False)
                daemon.start()
        daemon.ask("label", "gate", answers={str(x): int(labels[x]) for x in range(2000, 2010)})
        memory = daemon.fleet.streams["gate"].state().adapter.memory
        found = daemon.ask("labelled", "gate")[1], daemon.ask("export", "gate", format="onnx")[1]
        daemon.stop(kill=True)
        return found, {type(each.values.multiples) for each in (memory.older, *memory.blocks)}

    return play


def test_a_stream_of_a_large_fleet_learns_restarts_and_takes_labels_as_any_other(play, monkeypatch):
    small, kinds = play("small")
    assert kinds == {np.ndarray}
    monkeypatch.setattr(fleet, "LARGE_FLEET", 2)
    assert play("large") == (small, {Shelved})
    assert len(small[0]) == 10 * WIDTH * 4
