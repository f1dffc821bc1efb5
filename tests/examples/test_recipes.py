"""The recipes on top of probabilities."""

import numpy as np
import pytest

from examples.class_mix import with_class_mix
from examples.tracks import Tracks
from harness.daemons import running_daemon
from streamda import Client


def test_a_track_is_pooled_with_its_own_earlier_frames():
    tracks = Tracks(most=2)
    tracks.update(["a", "b"], [[0.9, 0.1], [0.2, 0.8]])
    pooled = tracks.update(["c", "a"], [[0.5, 0.5], [0.3, 0.7]])
    np.testing.assert_allclose(pooled, [[0.5, 0.5], [0.6, 0.4]])
    assert tracks.update([], np.empty((0, 2))).shape == (0, 2)
    np.testing.assert_allclose(tracks.update(["b"], [[1, 0]]), [[1, 0]])  # it was forgotten


def test_a_class_mix_follows_bayes_rule():
    classes, answered = ["car", "truck", "bus"], np.float32([[0.2, 0.6, 0.2], [0, 0, 1]])
    corrected = with_class_mix(answered, classes, {"car": 9, "truck": 1})
    np.testing.assert_allclose(corrected, [[0.75, 0.25, 0], [0.9, 0.1, 0]], atol=1e-6)
    mix = dict(zip(classes, [5, 2, 1], strict=True))
    np.testing.assert_allclose(with_class_mix(answered, classes, mix, mix), answered, atol=1e-6)
    with pytest.raises(ValueError, match="no class 'van'"):
        with_class_mix(answered, classes, {"van": 1})


def test_both_recipes_mend_a_daemons_answers_on_a_noisy_camera(model_path, world, rng):
    rows, labels = world.draw(600, rng)
    seen = np.isin(labels, [0, 1])
    rows, labels, tracks = rows[seen], labels[seen], Tracks()
    with running_daemon(model_path) as daemon, Client(daemon.endpoint, timeout=60) as client:
        for _ in range(5):
            frame = rows + 3 * rows.std() * rng.normal(size=rows.shape)
            answer = client.predict("gate", frame, probabilities=True)
            pooled = tracks.update(range(len(rows)), answer.probabilities)
    mixed = with_class_mix(answer.probabilities, answer.classes, {0: 1, 1: 1})
    for mended in pooled, mixed:
        right = np.array(answer.classes)[mended.argmax(1)] == labels
        assert right.mean() > np.mean(answer.labels == labels) + 0.1
