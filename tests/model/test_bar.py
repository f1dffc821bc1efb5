import numpy as np

from harness.synthetic import World
from streamda import Adapter, SourceModel


def test_the_bar_is_stored_with_the_model(model, tmp_path):
    model.save(tmp_path / "model.sda")
    assert SourceModel.load(tmp_path / "model.sda").held_out_bar == model.bar


def test_the_open_setting_calls_one_in_twenty_new_source_rows_unknown(rng):
    world = World(width=256, separation=4)  # so wide that the fitted rows would flatter the bar
    adapter = Adapter(SourceModel.fit(*world.draw(600, rng)), setting="open")
    assert 0.02 < np.mean(adapter.predict(world.draw(4000, rng)[0]) == "unknown") < 0.07
