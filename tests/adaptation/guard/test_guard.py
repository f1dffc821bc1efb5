"""What keeps a harmful model from serving."""

import re

import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.methods.method import Candidate
from streamda.model.affine import Affine
from tests.adaptation.cameras import accuracy, adapted, offset


class Reckless:
    """A method that changes the source model in some way, and claims to be always right."""

    def __init__(self, change):
        self.change = change

    def fit(self, source, evidence):
        return Candidate(Affine(*self.change(*source.affine)), confidence=0.99)


def collapsed(weights, bias):
    return weights, bias + np.float32([200, 200, 0, 0, 0])


def renamed(weights, bias):
    return np.roll(weights, 1, axis=1), np.roll(bias, 1)


def noisy(weights, bias):
    noise = np.random.default_rng(0).normal(0, 9 * weights.std(), weights.shape)
    return 100 * (weights + noise.astype(np.float32)), 100 * bias


@pytest.mark.parametrize("change", [collapsed, renamed, noisy])
def test_whatever_a_method_proposes_few_answers_of_a_sound_camera_change(world, model, rng, change):
    rows, labels = world.draw(1500, rng)
    guarded, unguarded = (
        Adapter(model, method=Reckless(change), guarded=each).partial_fit(rows[:512])
        for each in (True, False)
    )
    assert accuracy(unguarded, rows, labels) < 0.7
    assert np.mean(guarded.predict(rows) != model.predict(rows)) < 0.1
    assert "where the evidence allows" in guarded.status().reason


def test_a_refusal_quotes_a_figure_that_exceeds_the_allowance(world, model, rng):
    adapter, quoted = Adapter(model, method=Reckless(noisy)), []
    for batch in np.split(world.draw(1024, rng)[0], 32):
        status = adapter.partial_fit(batch).status()
        quoted += re.findall(r"would change ([\d.]+)%.*? allows ([\d.]+)%", status.reason)
    assert status.serving == "source"
    assert quoted
    assert all(float(share) > float(allowed) for share, allowed in quoted), quoted


def test_a_method_that_returns_nan_changes_nothing(world, model, rng):
    rows, labels = world.draw(300, rng)
    adapter = Adapter(model, method=Reckless(lambda weights, bias: (np.nan * weights, bias)))
    assert adapter.partial_fit(rows).status().serving == "source"
    adapter.teach(rows[:20], labels[:20])
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) - 0.02


def test_every_change_of_model_has_a_version_and_a_reason(world, model, rng):
    adapter, versions = Adapter(model), [0]
    for batch in np.split(world.draw(800, rng)[0] + offset(world), 100):
        before = adapter.predictor
        status = adapter.partial_fit(batch).status()
        if adapter.predictor is not before:
            versions.append(status.version)
            assert status.decisions[-1].version == status.version
            assert status.decisions[-1].reason == status.reason != ""
    assert versions == list(range(len(versions))) != [0]


@pytest.mark.parametrize("objects", [1, 4])
def test_a_stuck_feed_is_reported_and_keeps_its_model(world, model, rng, objects):
    adapter = adapted(world, model, rng, 512)
    frame = world.draw(objects, rng)[0] + offset(world)
    adapter.partial_fit(np.tile(frame, (128 // objects, 1)))
    before = adapter.predictor
    status = adapter.partial_fit(np.tile(frame, (872 // objects, 1))).status()
    assert (status.feed, status.serving) == ("stuck", "aligned")
    assert "stuck" in status.held_back
    assert status.rows_learned <= 512 + objects
    assert adapter.predictor is before

    status = adapter.partial_fit(world.draw(128, rng)[0] + offset(world)).status()
    assert (status.feed, status.serving) == ("ok", "aligned")


@pytest.mark.parametrize("good_rows", [0, 2000])
def test_vectors_of_another_extractor_are_reported_and_not_adapted_to(rng, good_rows):
    ours, theirs = (World(width=256, separation=6, seed=seed) for seed in (0, 1))
    model = SourceModel.fit(*ours.draw(1000, rng))
    adapter = adapted(ours, model, rng, good_rows).partial_fit(theirs.draw(400, rng)[0])
    before, rows = adapter.status(), theirs.draw(600, rng)[0]
    status = adapter.partial_fit(rows).status()
    assert (status.feed, status.serving) == ("foreign", "source")
    assert "far from the source" in status.held_back
    assert status.rows_learned == before.rows_learned
    assert np.array_equal(adapter.predict(rows), model.predict(rows))

    rows, labels = ours.draw(600, rng)
    assert accuracy(adapter.partial_fit(rows + offset(ours)), rows + offset(ours), labels) > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_a_borderline_foreign_feed_does_not_flap(seed):
    rng = np.random.default_rng(seed)

    def draw(count):
        labels = rng.integers(10, size=count)
        return means[labels] + rng.normal(size=(count, 128)), labels

    means = 0.35 * rng.normal(size=(10, 128))
    adapter, turn = (
        Adapter(SourceModel.fit(*draw(1500))),
        np.linalg.qr(rng.normal(size=(128, 128))).Q,
    )
    decisions = adapter.partial_fit(np.maximum(draw(1500)[0] @ turn, 0)).status().decisions
    assert [decision.kind for decision in decisions].count("feed") <= 1


@pytest.mark.parametrize("seed", range(4))
def test_neighbouring_levels_on_an_unmoved_camera_are_not_merged(seed):
    rng = np.random.default_rng(seed)
    line = rng.normal(size=32) / 32**0.5

    def draw(levels, count):
        labels = rng.choice(levels, count)
        return 4 * labels[:, None] * line + rng.normal(size=(count, 32)), labels

    model, (rows, labels) = (
        SourceModel.fit(*draw(range(10), 1500)),
        draw([3, 4, 5][: 2 + seed % 2], 600),
    )
    assert (
        accuracy(Adapter(model).partial_fit(rows), rows, labels)
        > accuracy(model, rows, labels) - 0.05
    )
