"""What adaptation gains, on made-up cameras whose best accuracy is known."""

import numpy as np
import pytest
from scipy.linalg import expm

from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.model.scores import unit
from tests.adaptation.cameras import accuracy, adapted, offset


@pytest.mark.parametrize("size", [1, 5])
def test_a_constant_offset_is_undone(world, model, rng, size):
    rows, labels = world.draw(3000, rng)
    moved, own = rows + offset(world, size), accuracy(model, rows, labels)
    assert accuracy(model, moved, labels) < own - 0.15
    assert accuracy(Adapter(model).partial_fit(moved[:600]), moved, labels) > own - 0.01


@pytest.mark.parametrize("separation", [1.5, 3])
@pytest.mark.parametrize("present", [1, 2])
def test_a_camera_that_sees_few_classes_loses_nothing(rng, present, separation):
    world = World(classes=10, separation=separation)
    model = SourceModel.fit(*world.draw(2000, rng))
    rows, labels = world.draw(1200, rng, (np.arange(10) < present) / present)
    adapter, answers = Adapter(model), []
    for batch in np.split(rows, 150):
        answers += adapter.predict(batch).tolist()
        adapter.partial_fit(batch)
    assert np.mean(answers == labels) >= accuracy(model, rows, labels) - 0.01


def test_classes_that_have_not_shown_up_yet_are_still_recognised(world, model, rng):
    adapter = Adapter(model).partial_fit(world.draw(1000, rng, [0.5, 0.5, 0, 0, 0])[0])
    rows, labels = world.draw(1000, rng, [0, 0, 0.3, 0.3, 0.4])
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) - 0.05


def test_a_rotated_subspace_is_followed_only_with_the_basis_and_its_alignment(rng):
    world = World(width=256, separation=2.5)
    model, (rows, labels) = SourceModel.fit(*world.draw(1500, rng)), world.draw(3000, rng)
    twist = rng.normal(size=(256, 256)) / np.sqrt(512)
    rows = 1 + (rows - 1) @ expm(1.3 * (twist - twist.T))

    def after_learning(method):
        adapter = Adapter(model, method=method, guarded=False)
        return accuracy(adapter.partial_fit(rows[:1000]), rows[1000:], labels[1000:])

    assert (
        after_learning("learned")
        > max(after_learning("offset"), accuracy(model, rows, labels)) + 0.05
    )


def test_after_a_change_of_scene_the_two_are_not_averaged(world, model, rng):
    adapter = adapted(world, model, rng, 3000)
    rows, labels = world.draw(2000, rng)
    own, moved = accuracy(model, rows, labels), rows - offset(world)
    assert accuracy(adapter, moved, labels) < own - 0.3
    status = adapter.partial_fit(moved[:400]).status()
    assert accuracy(adapter, moved, labels) > own - 0.02
    assert status.drift_events == 1
    assert "scene" in [decision.kind for decision in status.decisions]


def test_an_answer_depends_on_its_row_and_the_version_alone(rng):
    world = World(separation=1.5)
    model, (rows, labels) = SourceModel.fit(*world.draw(1500, rng)), world.draw(1200, rng)
    in_runs = rows[np.argsort(np.arange(1200) // 400 * 5 + labels, kind="stable")]
    adapter, answers = Adapter(model), {}
    for batch in np.split(in_runs, 300):
        answer = adapter.partial_fit(batch).predict_proba(rows[:20])
        assert np.array_equal(answers.setdefault(adapter.status().version, answer), answer)
    assert len(answers) > 5


def test_an_open_stream_says_unknown_from_the_start_and_keeps_it_out_of_the_fit(rng):
    world = World(separation=5)
    model = SourceModel.fit(*world.draw(800, rng, [0.25, 0.25, 0.25, 0.25, 0]))
    rows, labels = world.draw(1500, rng)
    adapter = Adapter(model, setting="open")
    for _ in range(2):
        answers = adapter.predict(rows)
        assert np.mean(answers[labels == 4] == "unknown") > 0.7
        assert np.mean(answers[labels < 4] == labels[labels < 4]) > 0.9
        adapter.partial_fit(rows)


def test_a_source_class_named_unknown_is_refused_in_the_open_setting():
    model = SourceModel.fit([[0], [1], [5], [6]], ["car", "car", "unknown", "unknown"])
    with pytest.raises(ValueError, match="rename it"):
        Adapter(model, setting="open")


def test_observing_answers_as_the_source_and_shows_what_would_change(world, model, rng):
    rows, labels = world.draw(256, rng)
    rows += offset(world)
    adapter = adapted(world, model, rng, observe_only=True).partial_fit(rows, labels)
    status = adapter.status()
    assert np.array_equal(adapter.predict_proba(rows), model.predict_proba(rows))
    assert (status.serving, status.version) == ("source", 0)
    assert "would serve" in status.reason
    assert status.agreement < 0.9
    assert status.adapted_accuracy > status.frozen_accuracy + 0.1
    assert status.accuracy == status.frozen_accuracy == accuracy(model, rows, labels)
    assert status.accuracy_low < status.accuracy < status.accuracy_high < status.adapted_accuracy
    items = adapter.review(20)
    assert adapter.label({item.ref: 0 for item in items}).changed == 0


@pytest.mark.parametrize("size", [0.15, 2], ids=["small", "large"])
def test_after_a_change_a_tuning_sees_only_rows_of_the_new_scene(world, model, rng, size):
    rows, move = world.draw(3600, rng)[0], 8 * size * world.axes[:, -1]
    rows[2990:] += move
    adapter = Adapter(model).partial_fit(rows[:3200])
    assert adapter.status().drift_events == 1
    assert adapter.tuning_input() is None
    given = adapter.partial_fit(rows[3200:3400]).tuning_input()
    assert 256 <= len(given.target_rows) <= 3400 - 2990
    assert (model.restore_units(given.target_rows) - rows[:2990].mean(0))[:16].mean(0) @ move > (
        0.7 * move @ move
    )


def test_adapting_does_not_claim_an_unknown_class_that_lies_at_the_bar():
    rng = np.random.default_rng(0)
    means = 6 * unit(rng.normal(size=(4, 32)))
    labels = rng.integers(4, size=3000)
    rows = means[labels] + rng.normal(size=(3000, 32))
    known = np.flatnonzero(labels < 3)[:1000]
    adapter = Adapter(SourceModel.fit(rows[known], labels[known]), setting="open")
    before = np.mean(adapter.predict(rows[labels == 3]) == "unknown")
    after = np.mean(adapter.partial_fit(rows[1500:]).predict(rows[labels == 3]) == "unknown")
    assert after > before - 0.2 > 0.2
