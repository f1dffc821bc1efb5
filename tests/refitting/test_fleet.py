"""`refit`: what it gains, whom it leaves out, and what it says of the result."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from streamda import Adapter, SourceModel, refit
from streamda.adaptation.examples import MOST_EXAMPLES
from streamda.records.classes import ClassList
from streamda.refitting.fleet import examples_of, judged_refit
from streamda.refitting.pool import SOURCE, capped, pooled, quota


def camera(model, shifted, number, labels=0, **settings):
    """One of four cameras that differ from the source in the same way."""
    rows, truth = (each[200 * number :][:200] for each in shifted)
    adapter = Adapter(model, **settings).partial_fit(rows)
    adapter.teach(rows[:labels], truth[:labels])
    return adapter


def unseen_accuracy(model, shifted):
    return np.mean(model.predict(shifted.rows[800:]) == shifted.labels[800:])


@pytest.fixture(scope="module")
def cameras(model, shifted):
    return [camera(model, shifted, number, labels=50) for number in range(4)]


@pytest.fixture(scope="module")
def result(model, cameras):
    return judged_refit(model, examples_of(model, cameras))


def test_answers_alone_help_a_new_camera_but_prove_nothing(model, shifted):
    adapters = [camera(model, shifted, number) for number in range(4)]
    before = [each.status() for each in adapters]
    found = judged_refit(model, examples_of(model, adapters))
    assert unseen_accuracy(found.model, shifted) > unseen_accuracy(model, shifted) + 0.02
    assert found.judgement.verdict == "unproven"
    assert refit(model, iter(adapters)).fingerprint == found.model.fingerprint
    assert [each.status() for each in adapters] == before


def test_labels_judge_it_on_cameras_that_it_has_not_seen(model, cameras, result, shifted):
    told = np.arange(800) % 200 < 50
    rows, truth = shifted.rows[:800][told], shifted.labels[:800][told]
    answers = []
    for number in range(4):
        others = examples_of(model, cameras[:number] + cameras[number + 1 :])
        answers += list(judged_refit(model, others).model.predict(rows[50 * number :][:50]))
    scores = result.judgement.scores["held-out cameras"]
    assert scores.old == pytest.approx(balanced_accuracy_score(truth, model.predict(rows)))
    assert scores.new == pytest.approx(balanced_accuracy_score(truth, answers))
    assert (result.judgement.verdict, result.cameras, result.labels) == ("better", 4, 200)


def test_it_warns_when_the_cameras_had_nothing_to_teach(world, model, rng):
    adapters = [Adapter(model) for _ in range(2)]
    for adapter in adapters:
        rows, _ = world.draw(60, rng)
        adapter.teach(rows, model.predict(rows))
    with pytest.warns(UserWarning, match="not better"):
        refit(model, adapters)


def test_cameras_in_trouble_are_named_and_change_nothing(model, cameras, result, shifted, rng):
    rows, truth = shifted.rows[:200], shifted.labels[:200]
    narrow = SourceModel.fit(rows[:, :8], truth)
    troubled = {
        "stuck": Adapter(model).partial_fit(np.tile(rows[0], (400, 1))),
        "foreign": Adapter(model).partial_fit(100 * rows),
        "extractor": Adapter(narrow).partial_fit(rows[:, :8]),
        "no rows": Adapter(model),
        "labels fit neither": Adapter(model).partial_fit(rows, rng.permutation(truth)),
    }
    examples = examples_of(model, dict(enumerate(cameras)) | troubled)
    examples["health"] = examples["0"]._replace(health=0.2)
    examples["too far"] = examples["0"]._replace(rows=1e3 * examples["0"].rows, told=0)
    found = judged_refit(model, examples)
    assert set(found.left_out) == {*troubled, "health", "too far"}
    assert all(name in reason for name, reason in found.left_out.items())
    assert found.model.fingerprint == result.model.fingerprint
    with pytest.raises(ValueError, match="no camera to learn from; stuck: its feed is stuck"):
        refit(model, troubled)
    with pytest.raises(ValueError, match="no camera to learn from"):
        refit(model, [])


def test_labels_that_a_reset_put_aside_are_not_learned(model, shifted):
    adapter = camera(model, shifted, 0, labels=20)
    adapter.reset()
    assert not adapter.examples(model, 100).labels


def test_a_sample_is_bounded_and_no_camera_outweighs_the_rest(shifted):
    small = SourceModel.fit(shifted.rows[-40:], shifted.labels[-40:])
    loud, quiet = Adapter(small).partial_fit(shifted.rows), Adapter(small)
    loud.teach(shifted.rows[:600], shifted.labels[:600])
    quiet.teach(shifted.rows[600:605], shifted.labels[600:605])
    examples = examples_of(small, [loud, quiet])
    assert (examples["0"].told, len(examples["0"].rows)) == (MOST_EXAMPLES, 2 * MOST_EXAMPLES)
    assert 1000 * quota(1000) <= 32_768
    pool = pooled(small, list(examples.values()), ClassList(small.classes.tolist()))
    weights, is_loud = capped(pool), pool.cameras == SOURCE + 1
    ours, rest = (np.bincount(pool.labels, weights * side) for side in (is_loud, ~is_loud))
    assert ours == pytest.approx(rest)


def test_later_refits_start_from_the_first_source_rows(model, result, shifted, tmp_path):
    result.model.save(tmp_path / "first.sda")
    first = SourceModel.load(tmp_path / "first.sda")
    second = refit(first, [camera(first, shifted, 0)])
    kept = second.restore_units(second.first_sample)
    assert kept == pytest.approx(model.restore_units(model.sample), abs=0.01)
    assert second.first_labels.tolist() == model.sample_labels.tolist()
    assert unseen_accuracy(second, shifted) > unseen_accuracy(model, shifted) + 0.02


def test_a_users_classifier_keeps_what_its_few_rows_do_not_show(world, rng):
    rows, labels = world.draw(4000, rng)
    names = np.array(list("abcde"))[labels]
    theirs = LogisticRegression().fit(rows[:2000], names[:2000])
    columns = tuple(f"f{n}" for n in range(world.width))
    old = SourceModel.fit(rows[:25], names[:25], classifier=theirs, extractor="x", columns=columns)
    new = refit(old, [Adapter(old).partial_fit(rows[25:105])])
    assert np.mean(new.predict(rows[2000:]) == names[2000:]) > (
        theirs.score(rows[2000:], names[2000:]) - 0.03
    )
    assert (new.extractor, new.columns, new.classes.tolist()) == ("x", columns, list("abcde"))


def test_the_open_setting_keeps_its_bar_and_unknown_rows_teach_no_class(world, model, shifted, rng):
    adapters = [camera(model, shifted, number, setting="open") for number in range(2)]
    adapters[0].teach(shifted.rows[900:910], ["unknown"] * 10)
    assert examples_of(model, adapters)["0"].told == 0
    answers = Adapter(refit(model, adapters), setting="open").predict(world.draw(2000, rng)[0])
    assert 0.02 < np.mean(answers == "unknown") < 0.09


def test_a_model_file_of_format_1_can_be_refitted():
    (path,) = Path(__file__).parents[1].glob("daemon/earlier/format-1/source.sda")
    old = SourceModel.load(path)
    rows = old.restore_units(old.sample)
    new = refit(old, [Adapter(old).partial_fit(rows[:200])])
    assert np.mean(new.predict(rows) == old.predict(rows)) > 0.9


def test_rows_wider_than_they_are_many_can_be_refitted(world, rng):
    rows, labels = world.draw(40, rng)
    old = SourceModel.fit(rows[:30], labels[:30])
    new = refit(old, [Adapter(old).partial_fit(rows[30:], labels[30:])])
    assert np.mean(new.predict(rows) == labels) > 0.9


@pytest.fixture(scope="module")
def lacking(world):
    """A model that has never seen the class 4."""
    rows, labels = world.draw(1500, np.random.default_rng(1))
    return SourceModel.fit(rows[labels != 4], labels[labels != 4])


def changed_cameras(model, shifted, steps, labels, truth=None):
    """Examples of cameras with so many labels each, and the changes that these steps make."""
    changes, adapters = (), []
    for action, *names in steps:
        changes = ClassList(model.classes.tolist(), changes).change(action, names, 0)
    for number, count in enumerate(labels):
        part = slice(200 * number, 200 * number + count)
        adapters.append(Adapter(model).partial_fit(shifted.rows[200 * number :][:200]))
        adapters[-1].record.class_changes = changes
        adapters[-1].teach(shifted.rows[part], (shifted.labels if truth is None else truth)[part])
    return examples_of(model, adapters), changes


def test_an_added_class_is_learned_even_from_one_camera_and_again_by_the_next_refit(
    lacking, shifted
):
    truth = np.where((shifted.labels == 4) & (np.arange(1192) >= 200), None, shifted.labels)
    cameras, changes = changed_cameras(lacking, shifted, [("add", 4)], [100, 50, 50], truth)
    new, judgement, *_ = judged_refit(lacking, cameras, changes)
    assert new.classes.tolist() == [0, 1, 2, 3, 4]
    assert np.mean(new.predict(shifted.rows[800:])[shifted.labels[800:] == 4] == 4) > 0.6
    added = judgement.scores["the added classes"]
    assert (judgement.verdict, added.old) == ("better", 0) and added.new > 0.5

    again = judged_refit(new, *changed_cameras(new, shifted, [], [100, 50, 50], truth))
    assert again.model.classes.tolist() == [0, 1, 2, 3, 4]
    forgotten = Adapter(new)
    forgotten.teach(shifted.rows[truth == 0][:9], [0] * 9)
    assert "lacks the class 4" in judged_refit(new, examples_of(new, [forgotten])).judgement.reason


def test_an_added_class_does_not_hide_a_loss_on_the_others(world, model, rng):
    """People give the new name to half of the rows of one class, at random."""
    rows, labels = world.draw(800, rng)
    truth = np.where((labels == 0) & (rng.random(800) < 0.5), 9, labels)
    stream = SimpleNamespace(rows=rows, labels=truth)
    judgement = judged_refit(model, *changed_cameras(model, stream, [("add", 9)], [150] * 4))[1]
    overall = judgement.scores["held-out cameras"]
    assert overall.gain > -overall.error
    assert judgement.verdict == "not better" and "both models have" in judgement.reason


def test_labels_of_an_added_class_alone_prove_nothing_and_two_teach_nothing(lacking, shifted):
    only = np.where(shifted.labels == 4, 4, None)
    cameras = changed_cameras(lacking, shifted, [("add", 4)], [200, 200], only)
    assert judged_refit(lacking, *cameras).judgement.verdict == "unproven"
    only[np.flatnonzero(shifted.labels == 4)[2:]] = None
    cameras = changed_cameras(lacking, shifted, [("add", 4)], [200, 200], only)
    assert judged_refit(lacking, *cameras).model.classes.tolist() == [0, 1, 2, 3]


def test_the_old_model_is_scored_under_the_merged_and_renamed_classes(model, shifted):
    steps = [("merge", 1, 0), ("rename", 2, "two")]
    new, judgement, *_ = judged_refit(model, *changed_cameras(model, shifted, steps, [50] * 4))
    told, merged = np.flatnonzero(np.arange(800) % 200 < 50), np.array([0, 0, 2, 3, 4])
    answers = merged[model.predict(shifted.rows[told])]
    expected = balanced_accuracy_score(merged[shifted.labels[told]], answers)
    assert judgement.scores["held-out cameras"].old == pytest.approx(expected)
    assert new.classes.tolist() == ["0", "two", "3", "4"]
    names = np.array(["0", "0", "two", "3", "4"])[shifted.labels[800:]]
    assert np.mean(new.predict(shifted.rows[800:]) == names) > expected
