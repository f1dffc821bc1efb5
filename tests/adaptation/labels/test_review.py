"""Rows that are offered for a label, and the answers to them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, learned, offset, restarted


@pytest.fixture
def camera(world, rng):
    rows, labels = world.draw(1003, rng)
    return rows + offset(world), labels


@pytest.fixture
def adapter(model, camera):
    return Adapter(model).partial_fit(camera[0])


def refs(items):
    return [item.ref for item in items]


def truthful(items, labels):
    return {item.ref: labels[int(item.ref)] for item in items}


def test_an_item_shows_the_answer_that_its_row_gets(adapter, camera):
    items = adapter.review(20)
    rows = camera[0][[int(item.ref) for item in items]]
    assert len(set(refs(items))) == adapter.status().to_review == 20
    assert [item.label for item in items] == adapter.predict(rows).tolist()
    confidence = adapter.predict_proba(rows).max(1)
    assert [item.confidence for item in items] == pytest.approx(confidence, abs=1e-3)
    assert 1 - confidence.mean() > 2 * (1 - adapter.predict_proba(camera[0]).max(1).mean())


def test_a_look_without_keeping_changes_nothing_and_shows_the_same_rows(adapter):
    before, looked = learned(adapter), adapter.review(12, keep=False)
    assert learned(adapter) == before
    assert refs(adapter.review(7)) == refs(looked[:7])


def test_offers_outlast_traffic_and_a_restart_until_they_are_answered(adapter, camera, world, rng):
    items = adapter.review(20)
    adapter = restarted(adapter.partial_fit(world.draw(3000, rng)[0] + offset(world)))
    assert refs(adapter.review(20)) == refs(items)
    assert adapter.label(truthful(items[:5], camera[1])).accepted == 5
    again = refs(adapter.review(20))
    assert again[:15] == refs(items[5:])
    assert len(set(again) | set(refs(items))) == 25
    held = adapter.labelled()
    np.testing.assert_allclose(held.rows, camera[0][list(map(int, held.refs))], atol=1e-3)


def test_offers_come_from_the_whole_scene(model, world, rng):
    adapter = Adapter(model).partial_fit(world.draw(6000, rng)[0])
    thirds = np.bincount([int(item.ref) // 2000 for item in adapter.review(40)], minlength=3)
    assert thirds.min() >= 4


def test_a_new_scene_gets_new_offers_and_the_old_can_still_be_answered(adapter, camera, world, rng):
    old = adapter.review(10)
    adapter.partial_fit(world.draw(600, rng)[0] - offset(world))
    assert min(int(item.ref) for item in adapter.review(10)) >= 1003
    assert adapter.label(truthful(old, camera[1])).accepted == 10


def test_skipped_rows_are_not_offered_again_and_are_the_first_pushed_out(adapter, monkeypatch):
    monkeypatch.setattr("streamda.adaptation.labels.store.MOST_UNANSWERED", 12)
    monkeypatch.setattr("streamda.adaptation.adapter.MOST_UNANSWERED", 12)
    first = refs(adapter.review(10))
    adapter.label(dict.fromkeys(first[5:]))
    second = refs(adapter.review(50))
    assert second[:5] == first[:5]
    assert not set(second) & set(first[5:])
    assert len(adapter.state().record) == len(second) == 12


def test_a_label_can_be_corrected_and_withdrawn(adapter, camera):
    before, (item,) = adapter.predict_proba(camera[0]), adapter.review(1)
    for label in (1, 2):
        adapter.label({item.ref: label})
        assert adapter.labelled()[1:] == ([label], [item.ref])
    adapter.label({item.ref: None})
    assert (adapter.status().labels, refs(adapter.review(1))) == (0, [item.ref])
    assert np.mean(adapter.predict(camera[0]) == before.argmax(1)) > 0.98


def test_every_label_under_one_ref_can_be_withdrawn(adapter, camera):
    adapter.teach(camera[0][:2], [0, 1], refs=["same.jpg"] * 2)
    for left in ([0], []):
        adapter.label({"same.jpg": None})
        assert adapter.labelled().labels == left


def test_answers_may_be_a_series(adapter):
    series = pytest.importorskip("pandas").Series({1000: 1, 1001: None, 1002: 3})
    adapter.label(series)
    assert adapter.labelled()[1:] == ([1, 3], ["1000", "1002"])


def test_unknown_refs_and_classes_are_named_and_lose_none_of_the_others(adapter):
    result = adapter.label({"1000": 1, 900: "2", "901": "bus", "nowhere": 0, "": 0})
    assert (result.accepted, result.unknown_classes) == (2, ["bus"])
    assert result.unknown_refs == ["nowhere", ""]
    assert adapter.labelled()[1:] == ([1, 2], ["1000", "900"])


def test_every_listed_ref_takes_a_label(model, camera):
    names = [Path(f"gate/{row}.jpg") for row in range(1003)]
    adapter = Adapter(model).partial_fit(camera[0], refs=names)
    listed = adapter.refs()
    assert 640 <= len(listed) < 1003
    result = adapter.label(dict.fromkeys(map(str, names), 0))
    assert set(result.unknown_refs) == set(map(str, names)) - set(listed)


def test_a_ref_that_is_used_again_keeps_meaning_the_row_that_was_offered(model, camera):
    adapter = Adapter(model).partial_fit(camera[0][:40], refs=["latest.jpg"] * 40)
    assert refs(adapter.review(5)) == ["latest.jpg"]
    adapter.partial_fit(camera[0][40:80], refs=["latest.jpg"] * 40).label({"latest.jpg": 0})
    np.testing.assert_allclose(adapter.labelled().rows, camera[0][39:40], atol=1e-3)


@pytest.mark.parametrize("ref", ["x" * 201, "a\0b", "\ud800"], ids=["long", "NUL", "surrogate"])
def test_a_bad_ref_is_refused_and_changes_nothing(adapter, camera, ref):
    before = learned(adapter)
    with pytest.raises(ValueError, match=r"row 2 has the ref .* at most 200 characters"):
        adapter.partial_fit(camera[0][:2], refs=["good", ref])
    assert learned(adapter) == before


def test_answers_change_the_model_at_once_and_by_the_share_that_is_reported(model, world, rng):
    rows, labels = world.draw(400, rng)
    swapped, adapter = np.array([1, 0, 2, 3, 4])[labels], Adapter(model).partial_fit(rows)
    before = adapter.predict(rows)
    result = adapter.label(truthful(adapter.review(60), swapped))
    assert result.changed == pytest.approx(np.mean(adapter.predict(rows) != before), abs=0.01)
    assert accuracy(adapter, rows, swapped) > np.mean(before == swapped) + 0.15


def test_a_frozen_stream_keeps_its_model_and_its_new_labels(adapter, camera):
    adapter.freeze()
    before = adapter.predictor
    result = adapter.label(truthful(adapter.review(10), camera[1]))
    assert (result.accepted, result.changed, adapter.status().labels) == (10, 0, 10)
    assert adapter.predictor is before
    adapter.resume()
    assert "10 labelled rows" in adapter.status().reason


def test_taught_rows_are_not_traffic_and_count_once(adapter, world, rng):
    before, (rows, labels) = adapter.status(), world.draw(30, rng)
    for _ in range(2):
        assert adapter.teach(rows, labels).accepted == 30
    adapter.teach(*adapter.labelled())
    status = adapter.status()
    assert (status.labels, status.rows, status.drift_score) == (30, 1003, before.drift_score)
    assert status.accuracy is None
    assert np.array_equal(adapter.labelled().rows, rows)


def test_labels_past_the_bound_are_refused_and_none_is_pushed_out(model, camera, monkeypatch):
    monkeypatch.setattr("streamda.adaptation.labels.store.MOST_TOLD", 10)
    monkeypatch.setattr("streamda.adaptation.labels.store.MOST_SENT", 4)
    monkeypatch.setattr("streamda.adaptation.pipeline.MOST_SENT", 4)
    adapter = Adapter(model)
    adapter.teach(camera[0][:8], camera[1][:8])
    with pytest.raises(ValueError, match="at most 10 labels, and this one has 8"):
        adapter.teach(camera[0][8:11], camera[1][8:11])
    adapter.partial_fit(camera[0][100:164], camera[1][100:164])
    assert np.array_equal(adapter.labelled().rows[:8], camera[0][:8])


def test_a_new_stream_has_nothing_to_offer(model):
    adapter = Adapter(model)
    assert (adapter.review(5), adapter.refs(), adapter.sample(5).shape) == ([], [], (0, 48))
    assert adapter.label({}).accepted == adapter.teach([], []).accepted == 0


def test_a_sample_holds_unlabelled_rows_from_across_the_scene(adapter, camera):
    adapter.label(truthful(adapter.review(50), camera[1]))
    sample = adapter.sample(100)
    distances = np.linalg.norm(sample[:, None] - camera[0], axis=2)
    assert distances.min(1).max() < 0.01
    assert not set(map(str, distances.argmin(1))) & set(adapter.labelled().refs)
    assert 30 < np.sum(distances.argmin(1) < 500) < 70


def test_the_interval_is_the_exact_binomial_one_and_follows_a_correction(adapter):
    items = adapter.review(50)
    adapter.label({item.ref: item.label for item in items})
    assert adapter.status().accuracy == 1
    adapter.label({item.ref: (item.label + 1) % 5 for item in items[:15]} | {items[-1].ref: None})
    status, exact = adapter.status(), binomtest(6, 9).proportion_ci(0.9)
    assert (status.accuracy_low, status.accuracy_high) == pytest.approx(exact)


def test_a_reset_keeps_labels_for_export_but_learns_from_them_no_more(adapter, camera, model):
    adapter.teach(camera[0][:60], (camera[1][:60] + 1) % 5)
    adapter.reset()
    answers = [each.partial_fit(camera[0]).predict(camera[0]) for each in (adapter, Adapter(model))]
    assert np.array_equal(*answers)
    assert len(adapter.labelled().rows) == 60


def test_an_open_stream_takes_unknown_as_a_label(world, rng):
    rows, labels = world.draw(1400, rng)
    known = labels[:600] < 4
    adapter = Adapter(SourceModel.fit(rows[:600][known], labels[:600][known]), setting="open")
    rows, names = rows[600:], np.array([0, 1, 2, 3, "unknown"], object)[labels[600:]]
    before = accuracy(adapter.partial_fit(rows), rows, names)
    adapter.label(truthful(adapter.review(40), names))
    assert accuracy(adapter, rows, names) > before + 0.01
