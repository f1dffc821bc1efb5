import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import norm, ortho_group

from harness.suites import domains
from streamda import SourceModel
from streamda.monitoring.divergence import measure


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def diverge(model, features, labels, dims=8, offset=0.0, window=128):
    """Measure the last rows of a stream that has an offset, which the correction removes."""
    rows = model.standardise(features).astype(np.float32)
    basis = np.linalg.svd(rows - rows.mean(0), full_matrices=False)[2][:dims].T
    mix = np.bincount(labels[-window:], minlength=len(model.classes)) / len(labels[-window:])
    return measure(model, rows[-window:] + np.float32(offset), rows[-window:], basis, mix)


def direction(model, rng):
    return ortho_group.rvs(model.width, random_state=rng)[0]


@pytest.mark.parametrize("dims", [1, 2, 5, 16, 32, 48])
def test_held_out_source_rows_have_a_tdas_of_about_one_at_any_d(world, model, rng, dims):
    found = diverge(model, *world.draw(512, rng), dims)
    assert found.tdas == pytest.approx(1, abs=0.15)
    assert found.tdas_unaligned == pytest.approx(1, abs=0.15)
    assert found.hdh < 0.6


@pytest.mark.parametrize("suite", ["parking", "surf", "digits"])
def test_real_held_out_rows_have_a_tdas_of_about_one_at_any_d(data_dir, rng, suite):
    _, features, labels = domains(data_dir, suite)[0]
    held, fitted = np.split(rng.permutation(len(labels)), [384])
    model = SourceModel.fit(features[fitted], labels[fitted])
    for dims in (1, 4, 16, 64):
        found = diverge(model, features[held], labels[held], dims)
        assert found.tdas == pytest.approx(1, abs=0.25)
        assert found.tdas_unaligned == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("window", [32, 512])
def test_tdas_does_not_grow_with_the_window(world, model, rng, window):
    found = diverge(model, *world.draw(512, rng), window=window)
    assert found.tdas == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("label", range(5))
def test_a_stream_of_one_class_is_as_close_as_any(world, model, rng, label):
    found = diverge(model, *world.draw(512, rng, np.eye(5)[label]))
    assert found.tdas == pytest.approx(1, abs=0.3)
    assert found.hdh < 0.65


def test_rows_come_no_closer_by_growing(world, model, rng):
    features, labels = world.draw(512, rng)
    grown = diverge(model, model.centre + 5 * (features - model.centre), labels)
    assert grown.tdas == pytest.approx(diverge(model, features, labels).tdas, abs=0.01)


def test_an_offset_lowers_tdas_before_alignment_and_not_after(world, model, rng):
    stream, away = world.draw(512, rng), direction(model, rng)
    near, far, farther = (diverge(model, *stream, offset=size * away) for size in (0, 1, 3))
    assert near.tdas_unaligned > far.tdas_unaligned > farther.tdas_unaligned
    assert farther.tdas_unaligned < 0.3
    assert farther.tdas == near.tdas


def test_rows_turned_at_random_are_far_from_the_source(world, model, rng):
    features, labels = world.draw(512, rng)
    turned = (features - model.centre) @ ortho_group.rvs(model.width, random_state=rng)
    found = diverge(model, model.centre + turned, labels)
    assert found.tdas < 0.4
    assert found.angle > 1


@pytest.mark.parametrize("gap", [1, 2, 8])
def test_hdh_is_the_accuracy_of_the_best_boundary_between_two_gaussians(rng, gap):
    labels = rng.integers(2, size=4000)
    features = rng.normal(size=(4000, 6))
    features[:, 0] += labels
    model = SourceModel.fit(features[:3000], labels[:3000])
    features[:, 5] += gap
    found = diverge(model, features[3000:], labels[3000:], dims=2, window=1000)
    assert found.hdh == pytest.approx(norm.cdf(gap / 2), abs=0.04)


def test_hdh_is_not_fooled_by_near_copies_in_a_video(world, model, rng):
    features, labels = world.draw(16, rng)
    assert diverge(model, features.repeat(8, axis=0), labels.repeat(8)).hdh < 0.65


def test_the_angle_sums_up_the_principal_angles(model, rng):
    rows, mix = model.sample[:128], np.full(5, 0.2)
    basis = ortho_group.rvs(model.width, random_state=rng)[:, :6].astype(np.float32)
    cosines = np.cos(subspace_angles(model.axes[:, :6], basis))

    def angle(basis):
        return measure(model, rows, rows, basis, mix).angle

    assert angle(basis) == pytest.approx(np.arccos(np.sqrt(np.mean(cosines**2))), abs=1e-4)
    assert angle(-model.axes[:, 5::-1]) == pytest.approx(0, abs=2e-3)
    assert angle(model.axes[:, 6:12]) == pytest.approx(np.pi / 2, abs=2e-3)


def test_the_smallest_source_gives_finite_figures(rng):
    model = SourceModel.fit([[0, 1], [0, 2], [5, 1], [6, 2]], [0, 0, 1, 1])
    found = diverge(model, rng.normal(3, 2, size=(16, 2)), rng.integers(2, size=16), dims=1)
    assert np.isfinite(found).all()
