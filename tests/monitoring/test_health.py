import numpy as np
import pytest
from scipy.stats import spearmanr

from harness.fleets import fleets
from harness.scenes import still
from harness.synthetic import World
from streamda import Adapter, SourceModel


def status_of(model, rows, **settings):
    return Adapter(model, **settings).partial_fit(rows).status()


def test_health_is_unknown_at_first_and_after_a_reset(world, model, rng):
    adapter = Adapter(model)
    early = adapter.partial_fit(world.draw(40, rng)[0]).status()
    assert (early.health, early.confidence, early.class_shares) == (None, None, {})
    assert 0.9 < adapter.partial_fit(world.draw(200, rng)[0]).status().health <= 1
    adapter.reset()
    assert adapter.status().health is None


def test_the_noisier_a_camera_the_lower_its_health(world, model, rng):
    rows, noise = world.draw(512, rng)[0], rng.normal(size=(512, world.width))
    healths = [status_of(model, rows + size * noise).health for size in (0, 0.5, 1, 2)]
    assert healths == sorted(healths, reverse=True)


@pytest.mark.parametrize("setting", ["closed", "open"])
def test_confidence_and_shares_are_those_of_the_answers(world, model, rng, setting):
    rows = world.draw(256, rng, [0.6, 0.3, 0.1, 0, 0])[0] + 0.3
    adapter = Adapter(model, setting=setting, observe_only=True).partial_fit(rows)
    status, answers = adapter.status(), adapter.predict(rows).astype(str)
    assert status.confidence == pytest.approx(adapter.predict_proba(rows).max(1).mean(), abs=0.01)
    assert list(status.class_shares)[:2] == ["0", "1"]
    for name, share in status.class_shares.items():
        assert share == pytest.approx(np.mean(answers == name), abs=0.02)


def test_only_the_commonest_of_many_classes_are_shown(rng):
    world = World(classes=20)
    model = SourceModel.fit(*world.draw(600, rng))
    assert len(status_of(model, world.draw(200, rng)[0]).class_shares) == 5


def test_a_blind_or_stuck_camera_ranks_below_one_that_honestly_sees_one_class(world, model, rng):
    rows, empty = world.draw(400, rng)[0], world.draw(400, rng, [1, 0, 0, 0, 0])[0]
    covered = still(rows, rows[0] + 2 * rng.normal(size=world.width), 400, rng)
    for sent, feed in (np.tile(rows[0], (400, 1)), "stuck"), (covered, "blind"):
        status = status_of(model, sent)
        assert (status.feed, status.health) == (feed, 0)
    night = status_of(model, empty)
    assert night.feed == "ok"
    assert night.health > 0.6


def test_health_lasts_across_a_restart(world, model, rng):
    first, later = np.split(world.draw(400, rng)[0], 2)
    original, restored = Adapter(model).partial_fit(first), Adapter(model)
    restored.restore(original.state())
    assert restored.status().health == original.status().health > 0
    assert restored.partial_fit(later).status() == original.partial_fit(later).status()


def test_health_ranks_a_real_fleet_by_accuracy(data_dir):
    fleet = fleets(data_dir, "activity")[0]
    model, table = fleet.fit(), []
    for _, rows, labels in fleet.cameras():
        adapter = Adapter(model).partial_fit(rows)
        table.append([adapter.status().health, np.mean(adapter.predict(rows) == labels)])
    assert spearmanr(table).statistic > 0.5
