import numpy as np
import pytest

from streamda import Adapter, SourceModel
from streamda.adaptation.gate import EigengapGate
from streamda.adaptation.settings import AdapterSettings
from streamda.subspace.incremental import IncrementalPCA
from tests.adaptation.cameras import adapted


def test_it_holds_on_too_few_rows(world, model, rng):
    status = adapted(world, model, rng, rows=15).status()
    assert (status.serving, status.refreshes, status.dims) == ("source", 0, 0)
    assert "waiting for the first 16" in status.held_back


def test_it_holds_on_pure_noise(model, rng):
    noise = rng.normal(size=(4096, model.width)).astype(np.float32)
    pca, gate = IncrementalPCA(64, 2048), EigengapGate()
    for end in range(128, len(noise), 128):
        pca.update(noise[end - 128 : end])
        gate.test(pca, noise[end : end + 128])
        gate.check(model, AdapterSettings(), pca, noise[:end])
        assert "no better than chance" in gate.closed

    status = Adapter(model).partial_fit(model.centre + noise).status()
    assert (status.serving, status.refreshes) == ("source", 0)
    assert status.held_back


def test_it_opens_with_evidence_and_d_grows_with_it(world, model, rng):
    early, late = (adapted(world, model, rng, rows, gamma=2e4).status() for rows in (48, 3000))
    assert early.held_back is late.held_back is None
    assert 0 < early.max_dims < late.max_dims
    assert 0 < late.bound <= 2e4


def test_a_strict_gamma_holds_it_and_is_named(world, model, rng):
    status = adapted(world, model, rng, gamma=2).status()
    assert (status.serving, status.max_dims) == ("source", 0)
    assert status.bound > 2
    assert "gamma = 2" in status.held_back


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_scale_of_the_data_does_not_matter(world, rng, unit):
    (features, labels), (rows, _) = world.draw(600, rng), world.draw(300, rng)
    plain, scaled = (
        Adapter(SourceModel.fit(size * features, labels), gamma=2e4).partial_fit(size * rows)
        for size in (1, unit)
    )
    assert scaled.status().max_dims == plain.status().max_dims > 0
    assert scaled.status().bound == pytest.approx(plain.status().bound, rel=0.05)


@pytest.mark.parametrize("size", [300, 1e30])
def test_one_wild_row_leaves_the_basis_and_the_bound_alone(world, model, rng, size):
    rows = world.draw(600, rng)[0]
    clean = Adapter(model, gamma=2e4).partial_fit(rows).status()
    rows[300] = size
    wild = Adapter(model, gamma=2e4).partial_fit(rows).status()
    assert wild.rows_ignored == 1
    assert wild.max_dims == clean.max_dims
    assert (wild.bound, wild.angle) == pytest.approx((clean.bound, clean.angle), rel=0.2)


def test_weak_structure_opens_it_once_enough_blocks_agree(rng):
    def draw(count):
        labels = rng.integers(2, size=count)
        return rng.normal(size=(count, 16)) + 0.6 * labels[:, None], labels

    adapter = Adapter(SourceModel.fit(*draw(1000))).partial_fit(draw(400)[0])
    assert adapter.status().held_back is None
