"""Confidence and "unknown" on a camera that has moved."""

import numpy as np

from harness.fleets import fleets, probabilities
from harness.synthetic import World
from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy


def test_confidence_falls_with_accuracy_on_a_noisier_camera(rng):
    world = World(separation=3)
    model, (rows, labels) = SourceModel.fit(*world.draw(1500, rng)), world.draw(1500, rng)
    rows += 1.5 * rng.normal(size=rows.shape)
    adapter = Adapter(model).partial_fit(rows[:600])
    source, adapted = (
        each.predict_proba(rows).max(1).mean() - accuracy(each, rows, labels)
        for each in (model, adapter)
    )
    assert source > 0.15
    assert abs(adapted) < 0.6 * source


def test_the_open_setting_does_not_punish_a_camera_for_losing_contrast(world, model, rng):
    rows, labels = world.draw(1500, rng)
    rows = model.centre + 0.5 * (rows - model.centre)
    adapter = Adapter(model, setting="open")
    assert np.mean(adapter.predict(rows) == "unknown") > 0.5
    assert (
        accuracy(adapter.partial_fit(rows[:500]), rows, labels)
        > accuracy(model, rows, labels) - 0.12
    )


def test_real_cameras_are_about_as_confident_as_they_are_right(data_dir):
    (fleet,), gaps = fleets(data_dir, "corrupt"), []
    model = fleet.fit()
    for _, rows, labels in fleet.cameras():
        found = probabilities(Adapter(model), rows)
        gaps.append(found.max(1).mean() - np.mean(found.argmax(1) == labels))
    assert np.abs(gaps).mean() < 0.1


def test_a_camera_that_has_not_moved_finds_new_classes_even_if_they_are_most_rows(rng):
    world = World(separation=5)
    model = SourceModel.fit(*world.draw(800, rng, [0.25, 0.25, 0.25, 0.25, 0]))
    rows, labels = world.draw(1200, rng, [0.03, 0.03, 0.03, 0.03, 0.88])
    adapter = Adapter(model, setting="open")
    before = np.mean(adapter.predict(rows[labels == 4]) == "unknown")
    after = np.mean(adapter.partial_fit(rows).predict(rows[labels == 4]) == "unknown")
    assert after > before - 0.1 > 0.6
    assert "is this camera's own" in adapter.status().reason


def test_a_moved_camera_is_recognised_also_if_one_class_is_most_of_the_source(rng):
    world = World(classes=2, separation=6)
    model = SourceModel.fit(*world.draw(800, rng, [0.97, 0.03]))
    rows, _ = world.draw(1000, rng)
    rows = model.centre + 0.7 * (rows - model.centre) + 0.2 * (world.means[1] - world.means[0])
    adapter = Adapter(model, setting="open")
    assert np.mean(adapter.predict(rows) == "unknown") > 0.4
    assert np.mean(adapter.partial_fit(rows).predict(rows) == "unknown") < 0.15
