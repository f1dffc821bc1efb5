import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles

from streamda.subspace.incremental import IncrementalPCA


def draw(count, deviations, seed=0, axes_seed=0):
    """Gaussian rows with the given standard deviations along random axes."""
    width = len(deviations)
    axes = np.linalg.qr(np.random.default_rng([axes_seed, 1]).normal(size=(width, width))).Q
    return (np.random.default_rng(seed).normal(size=(count, width)) * deviations) @ axes.T


def power_law(width, exponent=1.0):
    return np.arange(1, width + 1) ** (-exponent / 2)


def exact(rows, weights=None):
    values, vectors = np.linalg.eigh(np.cov(rows.T, aweights=weights, bias=True))
    return vectors[:, ::-1], values[::-1]


def feed(pca, rows, block=64):
    for start in range(0, len(rows), block):
        pca.update(rows[start : start + block])
    return pca


def share_of_exact(pca, rows):
    best = exact(rows)[1][: pca.rank].sum()
    return (rows @ pca.basis).var(0).sum() / best


def assert_orthonormal(basis):
    assert basis.dtype == np.float32
    np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=2e-4)


def assert_same_state(first, second):
    np.testing.assert_equal(first.state(), second.state())


@pytest.mark.parametrize("block", [1, 7, 64, 3000])
@pytest.mark.parametrize("exponent", [0.5, 1, 2])
def test_streamed_basis_captures_the_variance_of_the_exact_one(block, exponent):
    rows = draw(3000, power_law(96, exponent)) + 5
    pca = feed(IncrementalPCA(rank=16), rows, block)
    axes, variances = exact(rows)
    assert share_of_exact(pca, rows) > 0.99
    assert subspace_angles(pca.basis[:, :3], axes[:, :3]).max() < 0.05
    np.testing.assert_allclose(pca.variances[:4], variances[:4], rtol=0.02)
    np.testing.assert_allclose(pca.variances, variances[:16], rtol=0.2)


def test_variances_over_five_orders_of_magnitude_are_all_found():
    rows = draw(2000, np.r_[np.logspace(0, -2.5, 16), np.zeros(48)])
    pca = feed(IncrementalPCA(rank=16), rows)
    np.testing.assert_allclose(pca.variances, exact(rows)[1][:16], rtol=0.01)
    assert_orthonormal(pca.basis)


def test_forgetting_weighs_each_block_by_its_age():
    rows = draw(400, power_law(6)) + np.linspace(0, 3, 400)[:, None]
    pca = feed(IncrementalPCA(rank=6, half_life=100), rows, block=20)
    weights = np.repeat(0.5 ** (np.arange(20)[::-1] * 20 / 100), 20)
    covariance = np.cov(rows.T, aweights=weights, bias=True)
    np.testing.assert_allclose(pca.mean, np.average(rows, 0, weights), rtol=1e-5)
    np.testing.assert_allclose(pca.scale**2, covariance.diagonal(), rtol=1e-4)
    np.testing.assert_allclose(pca.basis * pca.variances @ pca.basis.T, covariance, atol=1e-4)
    assert pca.effective_rows == pytest.approx(weights.sum() ** 2 / np.square(weights).sum())


def test_without_forgetting_every_row_counts():
    assert IncrementalPCA(rank=2).effective_rows == 0
    assert feed(IncrementalPCA(rank=2), draw(333, power_law(8))).effective_rows == 333


def test_a_rotated_stream_is_followed_within_three_half_lives():
    before, after = (draw(1500, power_law(96, 1.5), axes_seed=seed) for seed in (0, 1))
    forgetful, faithful = IncrementalPCA(rank=8, half_life=500), IncrementalPCA(rank=8)
    for pca in forgetful, faithful:
        feed(pca, np.vstack([before, before, before, after]))
    assert share_of_exact(forgetful, after) > 0.95 > share_of_exact(faithful, after)


def test_directions_orthogonal_to_all_earlier_rows_are_picked_up():
    # Mirrored rows on disjoint features: no mean and no product links the new rows to the old.
    half = np.random.default_rng(0).integers(-8, 9, size=(600, 1, 12))
    rows = np.concatenate([half, -half], axis=1).reshape(1200, 12)
    old, new = np.c_[rows, 0 * rows], np.c_[0 * rows, 3 * rows]
    pca = feed(feed(IncrementalPCA(rank=4), old), new)
    assert np.square(old @ pca.basis).sum() < 0.05 * np.square(old).sum()


def test_a_large_offset_does_not_drown_the_variance():
    rows = draw(1000, power_law(12))
    pca = feed(IncrementalPCA(rank=12), rows + 1e4)
    np.testing.assert_allclose(pca.variances, exact(rows)[1], rtol=0.01)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_axes_do_not_depend_on_the_unit(scale):
    rows = draw(500, power_law(40))
    plain, scaled = feed(IncrementalPCA(rank=4), rows), feed(IncrementalPCA(rank=4), rows * scale)
    assert subspace_angles(plain.basis, scaled.basis).max() < 1e-3
    np.testing.assert_allclose(scaled.variances, plain.variances * scale**2, rtol=1e-3)


def test_constant_rows_give_no_axes_and_do_not_block_later_learning():
    pca = feed(IncrementalPCA(rank=4), np.full((500, 30), 0.1))
    assert pca.basis.shape == (30, 0)
    assert not pca.scale.any()
    rows = draw(1000, power_law(30)) + 0.1
    assert share_of_exact(feed(pca, rows), rows) > 0.99


def test_rows_of_low_rank_give_only_as_many_axes():
    rows = draw(1000, np.r_[3, 2, 1, np.zeros(37)])
    pca = feed(IncrementalPCA(rank=8), rows)
    np.testing.assert_allclose(pca.variances, exact(rows)[1][:3], rtol=1e-3)


def test_a_long_run_stays_orthonormal_accurate_and_bounded():
    rows = draw(4096, power_law(40))
    pca = IncrementalPCA(rank=8)
    for _ in range(40):
        feed(pca, rows, block=32)
    assert_orthonormal(pca.basis)
    np.testing.assert_allclose(pca.variances[:3], exact(rows)[1][:3], rtol=0.01)
    assert pca.state()["factor"].nbytes <= 2 * 8 * 40 * 4


@settings(deadline=None, max_examples=60)
@given(
    blocks=st.lists(
        st.tuples(st.integers(0, 150), st.integers(0, 10), st.sampled_from([1e-6, 1, 6e4])),
        min_size=1,
        max_size=8,
    ),
    rank=st.integers(1, 12),
    half_life=st.sampled_from([None, 0.01, 50]),
)
def test_any_sequence_of_blocks_leaves_a_sound_basis(blocks, rank, half_life):
    rng, pca = np.random.default_rng(0), IncrementalPCA(rank, half_life)
    for count, span, scale in blocks:
        pca.update(scale * rng.normal(size=(count, span)) @ rng.normal(size=(span, 10)))
        assert_orthonormal(pca.basis)
        assert (pca.variances > 0).all()
        assert (np.diff(pca.variances) <= 0).all()
        assert pca.variances.sum() <= 1.001 * np.square(pca.scale).sum()


def test_a_restored_state_goes_on_bit_for_bit_whatever_was_read():
    rows = draw(900, power_law(40))
    pca = feed(IncrementalPCA(rank=4, half_life=300), rows[:450])
    assert pca.basis.shape == (40, 4)
    snapshot = pca.state()
    kept = copy.deepcopy(snapshot)
    feed(pca, rows[450:])
    np.testing.assert_equal(snapshot, kept)

    restored = IncrementalPCA(rank=4, half_life=300)
    restored.restore(snapshot)
    assert_same_state(feed(restored, rows[450:]), pca)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (np.r_[np.ones((200, 8)), np.full((1, 8), np.nan)], "NaN"),
        (np.full((1, 8), 1e30), "too large"),
        (np.ones((3, 9)), "9 values; earlier ones had 8"),
        (np.ones(8), "shape"),
    ],
)
def test_a_bad_block_is_refused_and_changes_nothing(block, cause):
    pca = feed(IncrementalPCA(rank=2), draw(50, power_law(8)))
    untouched = copy.deepcopy(pca)
    with pytest.raises(ValueError, match=cause):
        pca.update(block)
    assert_same_state(pca, untouched)
