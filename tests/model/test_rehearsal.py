import numpy as np

from harness.synthetic import World
from streamda import Adapter, SourceModel


def test_held_out_cameras_with_offsets_show_a_gain(world, rng):
    rows, labels = world.draw(1200, rng)
    cameras = np.repeat(np.arange(3), 400)
    rows += world.means[cameras] - world.means[cameras + 1]
    rehearsal = SourceModel.fit(rows, labels, groups=cameras).rehearsal
    assert rehearsal.cameras
    assert rehearsal.gain > max(3 * rehearsal.error, 0.03)


def test_one_steady_camera_shows_none(model):
    assert not model.rehearsal.cameras
    assert abs(model.rehearsal.gain) < 0.02


def test_too_few_rows_are_not_rehearsed(world, rng):
    assert SourceModel.fit(*world.draw(40, rng)).rehearsal is None


def test_the_outcome_is_stored_with_the_model(model, tmp_path):
    model.save(tmp_path / "model.sda")
    loaded = SourceModel.load(tmp_path / "model.sda")
    assert (loaded.rehearsal, loaded.bar) == (model.rehearsal, model.bar)


def test_the_open_setting_calls_one_in_twenty_new_source_rows_unknown(rng):
    world = World(width=256, separation=4)  # so wide that the fitted rows would flatter the bar
    adapter = Adapter(SourceModel.fit(*world.draw(600, rng)), setting="open")
    assert 0.02 < np.mean(adapter.predict(world.draw(4000, rng)[0]) == "unknown") < 0.07
