"""Rows that come with labels."""

import numpy as np
import pytest

from streamda import Adapter
from tests.adaptation.cameras import accuracy, adapted, offset


def test_labelled_rows_are_scored_before_they_are_learned_from(world, model, rng):
    rows, labels = world.draw(200, rng)
    rows += offset(world)
    adapter, answers = Adapter(model), []
    for batch, truth in zip(np.split(rows, 25), np.split(labels, 25), strict=True):
        answers += adapter.predict(batch).tolist()
        adapter.partial_fit(batch, truth)
    status = adapter.status()
    assert status.labelled_rows == 200
    assert status.accuracy == pytest.approx(np.mean(answers == labels))
    assert status.frozen_accuracy == pytest.approx(accuracy(model, rows, labels))
    assert status.accuracy < accuracy(adapter, rows, labels)


def test_labels_drawn_at_random_show_a_camera_that_is_mostly_wrong(world, model, rng):
    rows, labels = world.draw(640, rng)
    adapter = Adapter(model)
    adapter.freeze()
    adapter.partial_fit(rows, np.where(np.arange(640) % 10, None, (labels + 1) % 5))
    assert adapter.status().accuracy_high < 0.2


def test_rows_without_a_label_are_not_scored(world, model, rng):
    adapter = adapted(world, model, rng)
    assert adapter.status().accuracy is None
    assert adapter.partial_fit(world.draw(3, rng)[0], [None, 2, None]).status().labelled_rows == 1


def test_labels_mend_what_no_unlabelled_row_could_show(world, model, rng):
    rows, labels = world.draw(1500, rng)
    swapped = np.array([1, 0, 2, 3, 4])[labels]
    adapter = Adapter(model).partial_fit(rows[:100], swapped[:100]).partial_fit(rows[100:])
    assert accuracy(model, rows, swapped) < 0.65
    assert accuracy(adapter, rows[100:], swapped[100:]) > 0.85
    assert "labelled rows change" in adapter.status().reason


def test_labels_for_errors_only_do_not_wreck_the_rest(world, model, rng):
    rows, labels = world.draw(1500, rng)
    corrections = np.where(model.predict(rows) == labels, None, labels)
    unseen = world.draw(3000, rng)
    taught = Adapter(model).partial_fit(rows, corrections)
    assert accuracy(taught, *unseen) > accuracy(model, *unseen) - 0.05


def test_a_common_class_does_not_push_a_rare_one_out(world, model, rng):
    adapter = Adapter(model)
    adapter.freeze()
    adapter.partial_fit(world.draw(1000, rng)[0], [1] * 8 + [0] * 992)
    assert np.bincount(adapter.labelled().labels).tolist() == [504, 8]


def test_labels_are_learned_from_while_the_gate_is_closed(world, model, rng):
    rows, labels = world.draw(600, rng)
    rows += offset(world)
    adapter = Adapter(model, gamma=2).partial_fit(rows[:300], labels[:300])
    assert adapter.status().refreshes == 0
    assert accuracy(model, rows, labels) < 0.8 < 0.9 < accuracy(adapter, rows[300:], labels[300:])
