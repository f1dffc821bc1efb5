"""Labels that are few, wrong, lopsided or late do no harm, on a made-up and on a real camera."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.fleets import answers, fleets, recall
from harness.suites import domains
from harness.synthetic import World
from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, offset, restarted


@pytest.fixture(scope="module", params=["made up", "parking"])
def camera(request):
    """Two classes, one answer in ten or so wrong, and an adapter that has seen the first half."""
    if request.param == "parking":
        found = {
            each.name: each for each in domains(request.getfixturevalue("data_dir"), "parking")
        }
        model, (_, rows, labels) = SourceModel.fit(*found["camera8"][1:]), found["camera5"]
        other = found["cameraB"]
    else:
        world, rng = World(classes=2, separation=1.0), np.random.default_rng(0)
        model, (rows, labels) = SourceModel.fit(*world.draw(800, rng)), world.draw(1800, rng)
        rows, other = rows + offset(world, 0.3), ("", *world.draw(800, rng))
        other = (
            "",
            other[1] + 3 * (world.means[0] - world.means[1]) + world.axes[:, 30] * 6,
            other[2],
        )
    half = Adapter(model).partial_fit(rows[:896])
    return SimpleNamespace(
        model=model,
        rows=rows[:896],
        labels=labels[:896],
        later=(rows[896:], labels[896:]),
        elsewhere=other[1:],
        adapter=lambda: restarted(half),
    )


def recalls(adapter, rows, labels):
    return np.bincount(labels, adapter.predict(rows) == labels) / np.bincount(labels)


@pytest.mark.parametrize("label", [0, 1])
def test_one_true_correction_costs_no_class_its_recall(camera, label):
    plain = camera.adapter()
    before = recalls(plain, *camera.later)
    errors = np.flatnonzero((plain.predict(camera.rows) != label) & (camera.labels == label))
    surest = np.argsort(plain.predict_proba(camera.rows[errors])[:, label])
    assert len(errors) > 2
    for row in errors[surest[[0, len(errors) // 2, -1]]]:
        adapter = camera.adapter()
        adapter.teach(camera.rows[row], [label])
        assert min(recalls(adapter, *camera.later) - before) >= -0.01


@pytest.mark.parametrize("count", [3, 10, 100])
@pytest.mark.parametrize("label", [0, 1])
def test_corrections_of_one_kind_of_error_alone_cost_little(camera, label, count):
    adapter = camera.adapter()
    before = recalls(adapter, *camera.later)
    errors = np.flatnonzero((adapter.predict(camera.rows) != label) & (camera.labels == label))
    adapter.teach(camera.rows[errors[:count]], camera.labels[errors[:count]])
    assert np.mean(recalls(adapter, *camera.later) - before) > -0.02


@pytest.mark.parametrize("wrong", [0.2, 0.5])
def test_wrong_labels_with_the_traffic_are_no_worse_than_none(camera, rng, wrong):
    rows, labels = camera.later
    told = np.where(rng.random(896) < wrong, 1 - camera.labels, camera.labels)
    told = np.where(rng.random(896) < 0.1, told, None)
    adapter = Adapter(camera.model).partial_fit(camera.rows, told)
    without = recall(answers(camera.adapter(), rows), labels)
    assert recall(answers(adapter, rows), labels) > without - 1


@pytest.mark.parametrize("size", [1, 64, 320])
def test_rows_that_come_again_with_their_labels_are_learned_once(camera, size):
    adapter = Adapter(camera.model)
    for start in range(0, 192, size):
        rows, labels = camera.rows[start : start + size], camera.labels[start : start + size]
        assert adapter.partial_fit(rows).partial_fit(rows, labels).status().feed == "ok"
    status, count = adapter.status(), max(size, 192)
    assert status.labelled_rows == count >= status.rows_learned > count - 32
    assert "labelled rows change" in status.reason
    assert status.accuracy_low < accuracy(adapter, *camera.later) + 0.05


@pytest.mark.parametrize("way", ["teach", "partial_fit"])
def test_late_labels_of_another_scene_are_no_traffic_and_do_not_harm_this_one(camera, way):
    rows, labels = (
        each[np.random.default_rng(0).permutation(800)[:400]] for each in camera.elsewhere
    )
    adapter = Adapter(camera.model).partial_fit(rows).partial_fit(camera.rows)
    before, without = adapter.status(), accuracy(adapter, *camera.later)
    assert before.drift_events
    getattr(adapter, way)(rows[:96], labels[:96])
    after = adapter.status()
    assert (after.drift_events, after.feed, after.labels) == (before.drift_events, "ok", 96)
    assert accuracy(adapter, *camera.later) > without - 0.01


def test_labels_outlast_a_scene_and_serve_again_when_it_returns(world, model, rng):
    def day(count):
        rows, labels = world.draw(count, rng)
        return rows, np.array([1, 0, 2, 3, 4])[labels]

    adapter = Adapter(model).partial_fit(*day(200))
    rows, labels = world.draw(600, rng)
    night = rows + offset(world, 0.5) + 8 * world.axes[:, 30]
    assert accuracy(adapter.partial_fit(night), night, labels) > 0.9
    assert accuracy(adapter.partial_fit(day(400)[0]), *day(500)) > 0.85
    assert adapter.status().labels == 200


@pytest.mark.parametrize("way", ["by ref", "again", "at once"])
def test_labels_for_the_least_confident_rows_do_not_lower_the_reported_accuracy(camera, way):
    rows, labels = camera.later
    adapter = camera.adapter()
    doubtful = np.argsort(adapter.predict_proba(rows[:448]).max(1))[:64]
    if way == "at once":
        adapter.partial_fit(rows[:448], np.where(np.isin(range(448), doubtful), labels[:448], None))
    elif way == "again":
        adapter.partial_fit(rows[:448]).partial_fit(rows[doubtful], labels[doubtful])
    else:
        adapter.partial_fit(rows[:448]).label({896 + row: labels[row] for row in doubtful})
    assert (adapter.status().labels, adapter.status().accuracy) == (64, None)


@pytest.mark.parametrize("count", [3, 10, 20])
def test_corrections_that_come_with_the_traffic_are_not_reported_as_accuracy(camera, count):
    (rows, labels), adapter = camera.later, camera.adapter()
    errors = np.flatnonzero(adapter.predict(rows) != labels)[:count]
    rows, labels = rows[: errors[-1] + 1], labels[: errors[-1] + 1]
    adapter.partial_fit(rows, np.where(np.isin(range(len(rows)), errors), labels, None))
    assert (adapter.status().labels, adapter.status().accuracy) == (count, None)


def test_a_review_measures_accuracy_on_its_random_fifth_alone(camera):
    adapter = camera.adapter()
    truth, items = accuracy(adapter, camera.rows, camera.labels), adapter.review(150)
    right = np.array([item.label == camera.labels[int(item.ref)] for item in items])
    adapter.label({item.ref: camera.labels[int(item.ref)] for item in items})
    status = adapter.status()
    assert status.accuracy == pytest.approx(right[4::5].mean())
    assert status.accuracy_low < truth < status.accuracy_high
    assert 1 - right.mean() > 1.5 * (1 - truth)


def test_labels_on_runs_of_near_copies_do_not_vouch_for_each_other(data_dir):
    for fleet in fleets(data_dir, "robot"):
        ((_, rows, labels),) = fleet.cameras()
        adapter = Adapter(fleet.fit()).partial_fit(rows[:800])
        before = np.mean(adapter.predict(rows[800:]) == labels[800:])
        adapter.label({item.ref: labels[int(item.ref)] for item in adapter.review(100)})
        assert np.mean(adapter.predict(rows[800:]) == labels[800:]) > before - 0.03
