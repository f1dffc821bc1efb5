"""A settled stream costs less, and still notices all that an unsettled one does."""

import numpy as np
import pytest

from harness.scenes import still
from harness.synthetic import World
from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, arrays, learned, offset, restarted

ROWS = 5000


@pytest.fixture(scope="module")
def site():
    """Rows wide enough to be held at a byte a value, and an adapter that has settled on them."""
    world, rng = World(width=520, separation=5), np.random.default_rng(0)
    model = SourceModel.fit(*world.draw(500, rng))
    rows, labels = world.draw(ROWS + 3000, rng)
    rows += offset(world, 0.5)
    return world, Adapter(model).partial_fit(rows[:ROWS]), rows, labels


@pytest.fixture
def settled(site):
    adapter = Adapter(site[1].model)
    adapter.restore(site[1].state())
    assert adapter.status().settled
    return adapter


@pytest.fixture
def later(site):
    return site[2][ROWS:]


def test_most_rows_are_sampled_out_and_counted_without_a_loss(site, settled, later):
    _, _, rows, labels = site
    whole, before = Adapter(settled.model, sampling=False).partial_fit(rows), settled.status()
    status = settled.partial_fit(later).status()
    assert status.rows_sampled_out - before.rows_sampled_out > 0.8 * len(later)
    assert status.refreshes == before.refreshes
    assert whole.status().rows_sampled_out == 0
    assert status.rows_learned + status.rows_sampled_out == whole.status().rows_learned
    assert accuracy(settled, rows, labels) == pytest.approx(
        accuracy(whole, rows, labels), abs=0.005
    )
    assert status.health == pytest.approx(whole.status().health, abs=0.02)


def test_neither_batching_nor_restarts_change_the_state(settled, later):
    piecewise = restarted(settled)
    for batch in np.split(later, [1, 2, 3, 5, 12, 13, 300, 301, 1100, 2047]):
        piecewise = restarted(piecewise.partial_fit(batch[:1]).partial_fit(batch[1:]))
    assert learned(piecewise) == learned(settled.partial_fit(later))


@pytest.mark.parametrize("start", [0, 128, 256])
def test_a_change_of_scene_is_caught_at_once_and_ends_the_sampling(site, settled, later, start):
    moved = later[start:] + offset(site[0], 2.0, seed=1)
    before = settled.partial_fit(later[:start]).status()
    assert settled.partial_fit(moved[:256]).status().drift_events == before.drift_events + 1
    status = settled.partial_fit(moved[256:1500]).status()
    assert not status.settled
    assert status.rows_sampled_out <= before.rows_sampled_out + 128


def test_another_class_mix_raises_no_alarm_but_ends_the_rest(site, settled, rng):
    world, before = site[0], settled.status()
    rows = world.draw(2700, rng, [0.6, 0.4, 0, 0, 0])[0] + offset(world, 0.5)
    status = settled.partial_fit(rows).status()
    assert status.refreshes > before.refreshes
    assert status.drift_events == before.drift_events


@pytest.mark.parametrize("feed", ["foreign", "stuck", "blind"])
def test_a_troubled_feed_is_caught_at_once(settled, later, rng, feed):
    dark = later.mean(0) + 2 * later.std(0) * rng.normal(size=later.shape[1])
    bad = {
        "foreign": later[:, ::-1],
        "stuck": np.tile(later[0], (256, 1)),
        "blind": still(later, dark, 256, rng),
    }[feed]
    assert settled.partial_fit(bad[:256]).status().feed == feed


def test_any_recent_row_can_be_labelled_and_comes_back_nearly_as_sent(site, settled):
    _, _, rows, labels = site
    recent = range(ROWS - 500, ROWS, 25)
    assert settled.label({str(row): labels[row] for row in recent}).accepted == len(recent)
    errors = settled.labelled().rows - rows[recent]
    assert errors.std() < 0.02 * rows.std(0).mean()
    assert len(settled.review(10)) == 10


def test_one_large_column_does_not_drown_the_others(site):
    rows = site[2][:64].copy()
    rows[:, 0] += 100
    adapter = Adapter(site[1].model).partial_fit(rows)
    assert adapter.label({"3": 0}).accepted == 1
    assert np.abs(adapter.labelled().rows - rows[3]).max() < 0.01


def test_with_hundreds_of_classes_a_stream_follows_an_offset_and_holds_no_weights(rng):
    world = World(width=64, classes=260, separation=4)
    model = SourceModel.fit(*world.draw(2600, rng))
    rows, labels = world.draw(1500, rng)
    rows += 0.7 * world.means[0] - 0.7
    adapter = restarted(Adapter(model).partial_fit(rows[:600]))
    assert accuracy(adapter, rows, labels) > accuracy(model, rows, labels) + 0.01
    assert all(each.shape != model.weights.shape for each in arrays(adapter.state().versions))
    assert adapter.predictor.weights is model.predictor.weights
