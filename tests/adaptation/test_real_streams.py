"""What the accuracy benchmark shows, on one seed of the quicker suites."""

import numpy as np
import pytest

from harness.fleets import accuracy, answers, fleets
from harness.suites import domains
from streamda import Adapter, SourceModel


def gains(data, suite, order):
    """Each stream's points over the source model."""
    for fleet in fleets(data, suite):
        model = fleet.fit()
        for _, rows, labels in fleet.cameras(order):
            adapted = answers(Adapter(model), rows)
            yield accuracy(adapted, labels) - accuracy(model.predict(rows), labels)


@pytest.mark.parametrize(
    ("suite", "order", "gain"),
    [
        ("parking", "natural", 3),
        ("digits", "natural", 8),
        ("sensor", "rare", -1),
    ],
)
def test_real_streams_gain_and_none_is_harmed(data_dir, suite, order, gain):
    found = list(gains(data_dir, suite, order))
    assert np.mean(found) >= gain
    assert min(found) > -5


def test_three_labels_a_class_help(data_dir, rng):
    (fleet,) = fleets(data_dir, "sensor")
    model, found = fleet.fit(), []
    for _, rows, labels in fleet.cameras():
        shuffled = rng.permutation(len(labels))
        known = np.concatenate([shuffled[labels[shuffled] == each][:3] for each in set(labels)])
        rest = shuffled[~np.isin(shuffled, known)]
        adapters = Adapter(model), Adapter(model).partial_fit(rows[known], labels[known].tolist())
        found.append([accuracy(answers(each, rows[rest]), labels[rest]) for each in adapters])
    without, given = np.mean(found, axis=0)
    assert given > without + 5


def test_a_car_park_that_slowly_fills_is_not_harmed_on_the_way(data_dir):
    cameras = {each.name: each for each in domains(data_dir, "parking")}
    _, rows, labels = cameras["cameraA"]
    model = SourceModel.fit(*cameras["cameraB"][1:])
    found = 1.0 * (answers(Adapter(model), rows) == labels) - (model.predict(rows) == labels)
    assert np.convolve(found, np.ones(150) / 150, "valid").min() > -0.1


def test_recorded_activities_with_short_runs_are_not_harmed(data_dir):
    found = list(gains(data_dir, "activity", "natural"))
    assert np.mean(found) > 0
    assert min(found) > -3
