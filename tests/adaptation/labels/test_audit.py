"""The audit of one camera's gain, and the camera's return to the source model."""

import numpy as np
import pytest

from harness.fleets import messages
from streamda import Adapter, SourceModel
from streamda.records.classes import ClassChange
from tests.adaptation.cameras import offset, restarted


class Played:
    """A camera whose every answer is noted, beside the source model's and the truth."""

    def __init__(self, world, model, rng, rows=800, **settings):
        self.adapter, self._world, self._rng = Adapter(model, **settings), world, rng
        self._unadapted = Adapter(model, **settings)
        self.served, self.source, self.truth = [], [], []
        self.play(rows)

    def play(self, count, copies=1, turn=1):
        rows, labels = self._world.draw(count, self._rng)
        rows = np.repeat(rows + turn * offset(self._world), copies, axis=0)
        rows += 0.02 * self._rng.normal(size=rows.shape).astype(np.float32)
        for message in messages(len(rows)):
            self.served += self.adapter.predict(rows[message]).tolist()
            self.adapter.partial_fit(rows[message])
        self.source += self._unadapted.predict(rows).tolist()
        self.truth += np.repeat(labels, copies).tolist()

    def answer(self, items, labels):
        self.adapter.label({each.id: labels[int(each.ref)] for each in items})
        return self.adapter.status()

    def gain(self):
        """The true gain on the rows that the adapter has seen in whole blocks."""
        seen = slice(self.adapter.status().rows_compared)
        served, source, truth = (
            np.array(x[seen], object) for x in (self.served, self.source, self.truth)
        )
        return np.mean(served == truth) - np.mean(source == truth)


@pytest.fixture
def camera(world, model, rng):
    return Played(world, model, rng)


@pytest.fixture
def harmed(camera):
    """Its labels say that the source model was right whenever the two differed."""
    camera.items = camera.adapter.audit(12)
    camera.answer(camera.items, camera.source)
    return camera


def figures(adapter):
    status = adapter.status()
    return status.gain, status.gain_low, status.gain_high, status.audit_labels


@pytest.mark.parametrize("setting", ["closed", "open"])
def test_labels_on_all_changed_answers_give_the_true_gain(world, model, rng, setting):
    camera = Played(world, model, rng, rows=256, setting=setting)
    items = camera.adapter.audit(200)
    for item in items:
        assert set(item.choices) == {camera.served[int(item.ref)], camera.source[int(item.ref)]}
    assert 10 < len(items) == camera.adapter.status().rows_changed
    assert camera.answer(items, camera.truth).gain == pytest.approx(camera.gain())


def test_rows_are_drawn_evenly_from_all_of_the_traffic(camera):
    camera.play(3000)
    changed = np.flatnonzero(np.not_equal(camera.served, camera.source))
    drawn = np.array([int(each.ref) for each in camera.adapter.audit(128)])
    assert len(changed) > 400
    assert np.isin(drawn, changed).all()
    assert np.mean(drawn < np.median(changed)) == pytest.approx(0.5, abs=0.12)


def test_near_copies_count_as_the_answers_that_they_were(camera):
    camera.play(100, copies=20)
    items = camera.adapter.audit(128)
    changed = np.flatnonzero(np.not_equal(camera.served, camera.source))
    among_copies = np.mean([int(each.ref) >= 800 for each in items])
    assert among_copies == pytest.approx(np.mean(changed >= 800), abs=0.12)
    status = camera.answer(items, camera.truth)
    assert status.gain_low < camera.gain() < status.gain_high


def test_a_stuck_feed_adds_nothing_to_the_audit(camera, world, rng):
    rows = world.draw(64, rng)[0] + offset(world)
    changed = rows[camera.adapter.predict(rows) != camera.adapter.model.predict(rows)]
    before = camera.adapter.partial_fit(changed[:1].repeat(256, axis=0)).status()
    after = camera.adapter.partial_fit(changed[:1].repeat(1024, axis=0)).status()
    assert (after.feed, after.audit) == ("stuck", before.audit)


def test_renamed_classes_keep_their_score(camera):
    record, before = camera.adapter.record, camera.answer(camera.adapter.audit(30), camera.truth)
    record.class_changes = tuple(ClassChange(n, n, f"class {n}") for n in range(5))
    assert camera.adapter.status().gain == before.gain


def test_merged_classes_are_one_answer(world, model, rng):
    camera = Played(world, model, rng, rows=8)
    camera.adapter.record.class_changes = tuple(ClassChange(n, n, 0) for n in range(1, 4))
    camera.play(800)
    assert {each.choices for each in camera.adapter.audit(10)} == {(0, 4)}


def test_learning_from_a_label_does_not_change_its_score(camera):
    """Wrong labels teach the model their own answers, and still count against what it answered."""
    items = camera.adapter.audit(30)
    neither = {x.id: min(set(range(5)) - set(x.choices)) for x in items}
    camera.adapter.label(neither)
    assert camera.adapter.status().labels == 30
    assert camera.adapter.status().gain == 0
    assert {each.origin for each in camera.adapter.labels()} == {"audit"}


def test_each_round_counts_for_its_own_traffic(camera):
    first = camera.answer(camera.adapter.audit(60), camera.served)
    camera.play(2400)
    items = camera.adapter.audit(6)
    assert min(int(each.ref) for each in items) >= first.rows_compared
    camera.adapter.label({x.id: min(set(range(5)) - set(x.choices)) for x in items})
    status = camera.adapter.status()
    assert status.gain == pytest.approx(first.rows_changed / status.rows_compared)


def test_corrections_and_withdrawals_change_the_estimate(camera):
    items = camera.adapter.audit(20)
    share = camera.answer(items, camera.served).gain
    assert camera.answer(items[:5], camera.source).gain == pytest.approx(share / 2)
    status = camera.answer(items[:5], [None] * 800)
    assert (status.gain, status.audit_labels) == (pytest.approx(share), 15)
    assert camera.adapter.audit(5) == items[:5]


def test_skipped_rows_widen_the_interval_for_good(camera, monkeypatch):
    monkeypatch.setattr("streamda.adaptation.labels.store.MOST_UNANSWERED", 40)
    items = camera.adapter.audit(40)
    before = camera.answer(items[:20], camera.served)
    after = camera.answer(items[20:], [None] * 800)
    assert after.gain == before.gain
    assert after.gain_low < 0 < before.gain_low
    assert not set(items) & set(camera.adapter.audit(40))
    assert camera.adapter.status().gain_low == after.gain_low


def test_earlier_corrections_of_errors_do_not_pass_for_a_sample(camera):
    errors = np.flatnonzero(np.not_equal(camera.served, camera.source))[-60:-20:4]
    camera.adapter.label({str(place): camera.source[place] for place in errors})
    items = camera.adapter.audit(128)
    assert not {int(each.ref) for each in items} & set(errors)
    assert camera.adapter.status().audit_labels <= 1
    assert camera.answer(items, camera.served).audit_labels > len(items)


def test_a_review_never_shows_the_answer_to_a_row_of_the_audit(camera):
    drawn = {each.ref for each in camera.adapter.audit(100)}
    assert not drawn & {each.ref for each in camera.adapter.review(100)}
    assert camera.adapter.status().to_review == 100


def test_a_row_whose_ref_went_to_a_later_picture_is_not_offered(world, model, rng):
    rows = world.draw(800, rng)[0] + offset(world)
    adapter = Adapter(model).partial_fit(rows, refs=[f"{n % 400}.jpg" for n in range(800)])
    items = adapter.audit(100)
    adapter.label({each.ref: each.choices[0] for each in items})
    held = adapter.labelled()
    latest = rows[[400 + int(ref.removesuffix(".jpg")) for ref in held.refs]]
    np.testing.assert_allclose(held.rows, latest, atol=1e-2)
    assert len(held.refs) == len(items) > 10
    assert adapter.status().audit.latest.skipped > 10


def test_a_loss_sends_the_camera_back_and_keeps_it_there(harmed):
    status = harmed.adapter.status()
    assert status.gain_high < 0
    assert (status.serving, status.audit_loss, status.fallbacks) == ("source", True, 1)
    assert "12 audit labels" in status.reason
    harmed.adapter = restarted(harmed.adapter)
    harmed.play(1500)
    assert harmed.served[800:] == harmed.source[800:]
    assert harmed.adapter.status().reason == status.reason
    assert harmed.adapter.tuning_input() is None


def test_a_few_labels_or_an_even_split_show_no_loss(camera):
    items = camera.adapter.audit(40)
    assert not camera.answer(items[:4], camera.source).audit_loss
    camera.answer(items[20:], camera.served)
    assert camera.answer(items[:20], camera.source).serving == "aligned"


def test_a_lead_that_chance_would_soon_give_shows_no_loss(camera):
    items = camera.adapter.audit(30)
    camera.answer(items[20:], camera.served)
    status = camera.answer(items[:20], camera.source)
    assert status.gain_high < 0
    assert status.serving == "aligned"


def test_a_camera_of_a_large_fleet_keeps_few_rows_until_it_is_audited(world, model, rng):
    camera = Played(world, model, rng, rows=400)
    camera.adapter.cameras = 5000
    camera.play(1600)
    items = camera.adapter.audit(100)
    assert len(items) == 8
    status = camera.answer(items, camera.served)
    assert status.gain == pytest.approx(status.rows_changed / status.rows_compared)
    camera.play(1000)
    assert len(camera.adapter.audit(100)) == 64


def test_a_round_belongs_to_the_fleets_audit_in_which_it_was_answered(camera):
    first = camera.answer(camera.adapter.audit(5), camera.truth).audit
    camera.play(800)
    items = camera.adapter.audit(5, number=1)
    waiting = camera.adapter.status().audit
    assert (waiting.number, waiting.latest) == (0, first.latest)
    second = camera.answer(items, camera.truth).audit
    assert (second.number, second.earlier) == (1, first.latest)
    assert second.latest.changed == waiting.unaudited.changed > 0


def test_an_earlier_gain_does_not_hide_a_later_loss(camera):
    camera.play(1600)
    camera.answer(camera.adapter.audit(40), camera.truth)
    camera.play(500)
    status = camera.answer(camera.adapter.audit(10), camera.source)
    assert status.gain > 0
    assert status.serving == "source"


def test_corrected_labels_let_the_camera_adapt_again(harmed):
    status = harmed.answer(harmed.items, harmed.served)
    assert (status.serving, status.audit_loss) == ("aligned", False)


def test_resume_overrules_a_loss_until_a_new_audit_shows_one(harmed):
    before = figures(harmed.adapter)
    harmed.adapter.resume()
    assert harmed.adapter.status().serving == "aligned"
    assert figures(harmed.adapter) == before
    harmed.play(800, turn=-1)
    assert harmed.answer(harmed.adapter.audit(12), harmed.source).serving == "source"


def test_a_frozen_camera_goes_back_when_it_is_resumed(camera):
    camera.adapter.freeze()
    assert camera.answer(camera.adapter.audit(12), camera.source).serving == "aligned"
    camera.adapter.resume()
    assert camera.adapter.status().serving == "source"


def test_a_reset_starts_the_audit_afresh(harmed):
    harmed.adapter.reset()
    assert figures(harmed.adapter) == (None, None, None, 0)
    assert harmed.adapter.audit(5) == []
    harmed.play(400)
    assert harmed.adapter.status().serving == "aligned"


@pytest.mark.parametrize("width", [48, 20])
def test_the_result_outlasts_a_new_source_model(harmed, world, rng, width):
    rows, labels = world.draw(600, rng)
    carried = harmed.adapter.carried_to(SourceModel.fit(rows[:, :width], labels))
    assert figures(carried) == figures(harmed.adapter)
    assert carried.status().serving == "source"
    assert carried.audit(5) == (harmed.adapter.audit(5) if width == 48 else [])


def test_after_a_crash_no_label_counts_twice(camera):
    crashed = restarted(camera.adapter)
    items = camera.adapter.audit(20)
    camera.answer(items, camera.truth)
    crashed.record.merge(camera.adapter.record.entries())
    crashed.follow_record()
    assert not set(crashed.audit(20)) & set(items)
    assert figures(crashed) == figures(camera.adapter)


def test_an_observed_camera_measures_what_it_would_have_gained(world, model, rng):
    camera = Played(world, model, rng, observe_only=True)
    assert camera.served == camera.source
    assert camera.answer(camera.adapter.audit(60), camera.truth).gain_low > 0
