import numpy as np
import pytest

from streamda import SourceModel
from streamda.model.folds import NEVER_HELD_OUT, assign_folds


def bursts(rng, count, length):
    """Nearly equal frames, with a label for each burst that nothing could predict."""
    rows = rng.normal(size=(count, 64)).repeat(length, 0)
    labels = rng.permutation(count).repeat(length) % 2
    return rows + 0.02 * rng.normal(size=rows.shape), labels, np.arange(count).repeat(length)


@pytest.mark.parametrize("order", ["recorded", "by class", "shuffled with groups"])
def test_bursts_with_random_labels_are_not_reported_as_learned(rng, order):
    rows, labels, burst = bursts(rng, 40, 10)
    if order == "shuffled with groups":
        places = rng.permutation(400)
        model = SourceModel.fit(rows[places], labels[places], groups=burst[places])
    else:
        places = np.argsort(labels, kind="stable") if order == "by class" else np.arange(400)
        model = SourceModel.fit(rows[places], labels[places])
    assert model.accuracy < 0.68
    assert model.predict_proba(rng.normal(size=(500, 64))).max(1).mean() < 0.7


def test_a_cut_in_time_spares_the_bursts(rng):
    rows, labels, burst = bursts(rng, 22, 30)
    folds = assign_folds(rows, labels)
    assert len(set(zip(burst, folds, strict=True))) == 22


@pytest.mark.parametrize("cameras", [2, 3, 7, 100])
def test_groups_stay_whole_and_fill_the_folds_evenly(world, rng, cameras):
    (rows, labels), groups = world.draw(1400, rng), rng.integers(cameras, size=1400)
    folds = assign_folds(rows, labels, groups)
    assert len(set(zip(groups, folds, strict=True))) == cameras
    assert len(sizes := np.bincount(folds)) == min(cameras, 3)
    assert sizes.max() < 1.8 * sizes.min()


def test_one_group_is_as_none(world, rng):
    rows, labels = world.draw(200, rng)
    grouped = SourceModel.fit(rows, labels, groups=["lobby"] * 200)
    assert grouped.fingerprint == SourceModel.fit(rows, labels).fingerprint


def test_a_class_that_one_camera_alone_has_seen_is_still_tested(world, model, rng):
    rows, labels = world.draw(1500, rng)
    for groups in (labels, np.where(labels == 4, 0, rng.integers(3, size=1500))):
        grouped = SourceModel.fit(rows, labels, groups=groups)
        assert grouped.accuracy == pytest.approx(model.accuracy, abs=0.04)


def test_every_class_is_left_to_learn_from_whichever_fold_is_held_out(rng):
    for _ in range(200):
        labels, groups = rng.integers(6, size=14), rng.integers(rng.integers(1, 6), size=14)
        folds = assign_folds(rng.normal(size=(14, 2)), labels, groups)
        for fold in set(folds) - {NEVER_HELD_OUT}:
            assert set(labels[folds != fold]) == set(labels)


@pytest.mark.parametrize("groups", [["a", "b"], ["a", None, "b", "b"], "camera"])
def test_groups_that_do_not_cover_the_rows_are_refused_by_name(groups):
    with pytest.raises(ValueError, match="groups"):
        SourceModel.fit([[0], [1], [5], [6]], [0, 0, 1, 1], groups=groups)


@pytest.mark.parametrize(("copies", "noise", "cameras"), [(2, 0, 1), (3, 0.3, 1), (8, 0.4, 4)])
def test_scattered_copies_with_random_labels_score_near_chance(rng, copies, noise, cameras):
    places = rng.permutation(80 * copies)
    rows, labels, _ = bursts(rng, 80, copies)
    rows += noise * rng.normal(size=rows.shape)
    groups = rng.integers(cameras, size=len(rows))
    assert SourceModel.fit(rows[places], labels[places], groups=groups).accuracy < 0.64


def test_copies_stay_together_in_a_class_that_is_searched_in_parts(rng, monkeypatch):
    monkeypatch.setattr("streamda.model.folds.SEARCHED_ROWS", 100)
    places = rng.permutation(900)
    rows, labels, burst = (each[places] for each in bursts(rng, 300, 3))
    assert len(set(zip(burst, assign_folds(rows, labels), strict=True))) < 305


def test_a_camera_that_repeats_a_look_of_each_class_is_still_cut_in_time(rng):
    rows, labels = rng.normal(size=(10, 12, 32)), np.arange(10).repeat(12)
    rows[:, ::2] = rows[:, :1] + 0.05 * rows[:, ::2]
    assert (np.diff(assign_folds(rows.reshape(120, 32), labels).reshape(10, 12)) >= 0).all()


def test_copies_of_few_originals_in_each_class_stay_together(rng):
    rows, _, burst = (each[np.arange(240).reshape(60, 4).T.ravel()] for each in bursts(rng, 60, 4))
    assert len(set(zip(burst, assign_folds(rows, burst % 10), strict=True))) < 70
