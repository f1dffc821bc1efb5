"""The promises of docs/accuracy.md, on one seed of the quicker suites."""

import numpy as np
import pytest

from benchmarks.accuracy.scoring import Result, Variant, results
from benchmarks.suites import domains
from streamda import SourceModel
from streamda.replay.playback import play


def played(data, suite, order, **variant):
    found = results(data, suite, order, 1, Variant(**variant))
    return Result(*map(np.array, zip(*found, strict=True)))


@pytest.mark.parametrize(
    ("suite", "order", "gain"),
    [
        ("parking", "recorded", 3),
        ("parking", "few", 0),
        ("office31", "shuffled", 2),
        ("surf", "bursts", 8),
        ("digits", "shuffled", 12),
        ("sensor", "recorded", 0),
    ],
)
def test_real_streams_gain_and_none_is_harmed(data_dir, suite, order, gain):
    result = played(data_dir, suite, order)
    assert result.adapted.mean() >= result.frozen.mean() + gain
    assert (result.frozen - result.adapted).max() < 5
    assert result.calibration.mean() < result.frozen_calibration.mean() + 2


def test_three_labels_a_class_help(data_dir):
    without, given = (played(data_dir, "sensor", "shuffled", labels=each) for each in (False, True))
    assert given.adapted.mean() > without.adapted.mean() + 5


def test_a_car_park_that_slowly_fills_is_not_harmed_on_the_way(data_dir):
    cameras = {each.name: each for each in domains(data_dir, "parking")}
    _, rows, labels = cameras["cameraA"]
    answers = play(SourceModel.fit(*cameras["cameraB"][1:]), rows)
    gains = 1.0 * (answers.adapted == labels) - (answers.frozen == labels)
    assert np.convolve(gains, np.ones(150) / 150, "valid").min() > -0.1
