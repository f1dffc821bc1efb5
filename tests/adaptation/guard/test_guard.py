"""What keeps a harmful model from serving."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.guard import verdict as verdicts
from streamda.adaptation.guard.verdict import VerdictParameters, Window
from streamda.adaptation.memory.blocks import Batch
from streamda.model.rehearsal import Rehearsal
from tests.adaptation.cameras import accuracy, adapted, offset


@pytest.fixture
def judge(world, model, rng):
    """Judges a function of the source model's logits, on rows like the source's."""
    rows = model.standardise(world.draw(512, rng)[0])

    def verdict(change, count=512, source=model):
        window = Window(Batch(rows[:count], np.full(count, -1)), min(count, 64), rows[:count])
        before = model.logits(rows)
        verdict = verdicts.judge(source, change(before[:count]), window, VerdictParameters())
        after = before + verdict.influence * (change(before) - before)
        changed = np.mean(after.argmax(1) != before.argmax(1))
        return SimpleNamespace(**verdict._asdict() | {"changed": changed})

    return verdict


def collapsed(logits):
    return logits + np.float32([200, 200, 0, 0, 0])


def renamed(logits):
    return np.roll(logits, 1, axis=1)


def noisy(logits):
    return 100 * (logits + np.random.default_rng(0).normal(0, logits.std(), logits.shape))


@pytest.mark.parametrize("change", [collapsed, renamed, noisy])
def test_on_a_camera_that_has_not_moved_few_answers_may_change(judge, change):
    verdict = judge(change)
    assert verdict.changed <= 0.07
    assert "where the evidence allows" in verdict.reason


def test_a_source_that_adapting_harmed_in_its_rehearsal_allows_less(judge, model):
    rehearsals = Rehearsal(-0.05, 0.01, False), None, Rehearsal(0.01, 0.01, False)
    harmed, untried, helped = (
        judge(renamed, source=replace(model, rehearsal=each)) for each in rehearsals
    )
    assert harmed.changed < untried.changed < helped.changed


def test_influence_grows_with_the_evidence(judge):
    influences = [judge(lambda logits: logits, count).influence for count in (16, 32, 512)]
    assert 0 < influences[0] < influences[1] < influences[2] == 1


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
