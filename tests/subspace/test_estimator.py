import numpy as np
import pandas as pd
import pytest
from scipy.stats import special_ortho_group, zscore
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC

from streamda import SubspaceAlignment
from streamda.subspace.classifiers import choose_dims, train
from streamda.subspace.divergence import hdh, tdas
from streamda.subspace.estimator import Subspace, aligned_axes

CLASSIFIERS = ["svm", "cosine", "sim"]
WIDTH, DIMS = 20, 5


def draw(count, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 4
    means = 1.5 * np.random.default_rng(0).normal(size=(4, WIDTH))
    return means[labels] + rng.normal(size=(count, WIDTH)), labels


@pytest.fixture
def rotated():
    """A labelled source, and a rotation of it as the target."""
    source, labels = draw(300, seed=1)
    return source, labels, source @ special_ortho_group.rvs(WIDTH, random_state=0)


def leading_axes(rows):
    return np.linalg.eigh(np.corrcoef(rows.T))[1][:, -DIMS:]


def published_similarity(source, target):
    """Sim by the letter, with the width × width operator A."""
    source_axes, target_axes = leading_axes(source), leading_axes(target)
    operator = source_axes @ source_axes.T @ target_axes @ target_axes.T
    return zscore(source) @ operator @ zscore(target).T


def test_similarity_and_neighbours_match_the_published_formula(rotated):
    source, labels, target = rotated
    model = SubspaceAlignment(DIMS, "sim").fit(source, labels, target)
    expected = published_similarity(source, target)
    np.testing.assert_allclose(model.similarity(source, target), expected, atol=1e-8)
    np.testing.assert_array_equal(model.predict(target), labels[expected.argmax(0)])


def test_the_svm_is_the_one_with_sim_as_its_kernel(rotated):
    source, labels, target = rotated
    source_axes, target_axes = leading_axes(source), leading_axes(target)
    aligned = zscore(source) @ source_axes @ source_axes.T @ target_axes
    kernel = aligned @ aligned.T
    svm = SVC(kernel="precomputed", C=1 / kernel.diagonal().mean()).fit(kernel, labels)
    predicted = SubspaceAlignment(DIMS).fit(source, labels, target).predict(target)
    np.testing.assert_array_equal(predicted, svm.predict(published_similarity(source, target).T))


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize(
    "turn", [np.diag([1, -1, 1, -1, -1]), special_ortho_group.rvs(DIMS, random_state=1)]
)
def test_flipping_or_rotating_the_target_basis_changes_no_prediction(rotated, classifier, turn):
    source, labels, target = rotated
    plain = Subspace.fit(target)
    turned = Subspace(plain.scaler, plain.rows, plain.axes[:, :DIMS] @ turn, plain.variances)
    first, second = (
        SubspaceAlignment(DIMS, classifier).fit(source, labels, each).predict(target)
        for each in (plain, turned)
    )
    np.testing.assert_array_equal(first, second)


def test_the_alignment_is_the_least_squares_solution(rotated):
    source_axes, target_axes = leading_axes(rotated[0]), leading_axes(rotated[2])
    best = np.linalg.lstsq(source_axes, target_axes)[0]
    np.testing.assert_allclose(aligned_axes(source_axes, target_axes), source_axes @ best)


def test_projections_agree_with_skada(rotated):
    skada = pytest.importorskip("skada")
    source, labels, target = rotated
    theirs = skada.SubspaceAlignmentAdapter(n_components=DIMS).fit_transform(
        np.vstack([zscore(source), zscore(target)]), sample_domain=np.repeat([1, -1], len(source))
    )
    model = SubspaceAlignment(DIMS).fit(source, labels, target)
    ours = np.vstack([model.transform_source(source), model.transform(target)])
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_an_offset_and_a_change_of_units_cost_no_accuracy(classifier):
    (source, labels), (target, truth) = draw(200, seed=1), draw(600, seed=2)
    shifted = target * np.logspace(-4, 4, WIDTH) + 50
    model = SubspaceAlignment(classifier=classifier)
    plain = model.fit(source, labels, target).predict(target)
    np.testing.assert_array_equal(model.fit(source, labels, shifted).predict(shifted), plain)
    assert np.mean(plain == truth) > 0.95


def test_the_chosen_size_obeys_the_eigengap_rule(rotated):
    # Four classes stand out of the noise along three axes.
    source, labels, _ = rotated
    model = SubspaceAlignment(gamma=100).fit(source, labels, draw(300, seed=2)[0])
    assert model.dims_ == model.max_dims_ == 3
    assert model.bound_ <= 100


def test_cross_validation_stops_at_the_axis_that_holds_the_classes():
    rng, classes = np.random.default_rng(0), np.arange(200) % 2
    points = rng.normal(size=(200, 8)) * [1, 1, 0.1, 30, 30, 30, 30, 30]
    points[:, 2] += 4 * classes - 2
    assert choose_dims("sim", lambda d: points[:, :d], classes, max_dims=8, seed=0) == 3


def test_the_cosine_ignores_a_neighbours_length_and_sim_does_not():
    points, classes, query = np.array([[1.0, 0], [9, 9]]), np.array([0, 1]), np.array([[1, 0.1]])
    assert train("cosine", points, classes)(query) == [0]
    assert train("sim", points, classes)(query) == [1]


@pytest.mark.parametrize("classifier", ["svm", "cosine"])
def test_a_few_target_labels_teach_a_class_that_the_source_lacks(classifier):
    (source, labels), (target, truth) = draw(80, seed=1), draw(400, seed=2)
    names = np.array(["bus", "car", "van", "bike"])
    source_labels = np.where(labels < 3, names[labels], None)
    target_labels = np.where(np.arange(400) < 40, names[truth], None)
    model = SubspaceAlignment(DIMS, classifier)
    assert "bike" not in model.fit(source, source_labels, target).predict(target)
    predicted = model.fit(source, source_labels, target, target_labels).predict(target)
    assert np.mean(predicted == names[truth]) > 0.95


def test_constant_features_more_columns_than_rows_and_a_lone_example_are_fine():
    rows = np.c_[draw(5, seed=1)[0], np.ones((5, 3))].astype(np.float16)
    labels = [7, 8, 9, 10, 7]
    assert SubspaceAlignment(classifier="cosine").fit(rows, labels, rows).predict(rows)[0] == 7
    assert set(SubspaceAlignment().fit(rows[:2], [7, 8], rows).predict(rows)) == {7, 8}


@pytest.mark.parametrize(
    ("settings", "change", "cause"),
    [
        ({"classifier": "tree"}, {}, "classifier is one of"),
        ({"dims": 21}, {}, "dims must be 1 to 20"),
        ({"gamma": 0.1}, {}, "permits no axis"),
        ({}, {"target": np.eye(19)}, "target rows have 19"),
        ({}, {"target": np.ones((9, WIDTH))}, "two different rows"),
        ({}, {"target": np.where(np.eye(WIDTH), np.nan, 1)}, "NaN"),
        ({}, {"labels": [0, 1]}, "300 rows need 300 source labels"),
        ({}, {"labels": np.zeros(300)}, "two classes"),
        ({}, {"target_labels": ["car"] * 300}, "text and numbers"),
    ],
)
def test_bad_input_names_its_cause(rotated, settings, change, cause):
    arguments = dict(zip(["source", "labels", "target"], rotated, strict=True)) | change
    with pytest.raises(ValueError, match=cause):
        SubspaceAlignment(**settings).fit(**arguments)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_predicting_needs_a_fit_and_finite_rows(rotated, classifier):
    model = SubspaceAlignment(DIMS, classifier)
    with pytest.raises(NotFittedError):
        model.predict(rotated[2])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(*rotated).predict(np.full((1, WIDTH), np.nan))


def test_tdas_counts_the_similar_target_rows_of_each_source_row():
    source, target = np.array([[1.0, 0], [0, 1]]), np.array([[2.0, 0], [1, 1], [0.5, -1]])
    assert tdas(source, target, epsilon=1) == (2 + 1) / 2
    assert tdas(np.tile(source, (300, 1)), target, epsilon=1) == (2 + 1) / 2


def test_hdh_is_chance_for_like_domains_of_any_sizes_and_the_bayes_rate_for_shifted_ones():
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(4000, 3)), rng.normal(size=(1000, 3))
    assert hdh(source, target) == pytest.approx(0.5, abs=0.04)
    assert hdh(source, target + np.array([2, 0, 0])) == pytest.approx(0.841, abs=0.03)  # Φ(1)


def test_a_data_frames_missing_label_is_no_class(rotated):
    source, labels, target = rotated
    with_gaps = pd.Series(labels, dtype="Int64").mask(labels == 0)
    assert SubspaceAlignment(DIMS).fit(source, with_gaps, target).classes_.tolist() == [1, 2, 3]
