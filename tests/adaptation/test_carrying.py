"""What a stream takes along to another source model."""

import numpy as np
import pytest

from harness.synthetic import World
from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, adapted, learned, offset, restarted


@pytest.fixture(scope="module")
def newer(world):
    return SourceModel.fit(*world.draw(800, np.random.default_rng(5)))


@pytest.mark.parametrize("count", [40, 3001])
def test_a_carried_stream_is_as_good_as_one_that_always_had_the_model(
    world, model, newer, rng, count
):
    rows, labels = world.draw(count + 2000, rng)
    rows += offset(world)
    old, always = (Adapter(each).partial_fit(rows[:count]) for each in (model, newer))
    before, carried = learned(old), old.carried_to(newer)
    scores = [accuracy(each, rows[count:], labels[count:]) for each in (carried, always, newer)]
    assert scores[0] > scores[1] - 0.01 > scores[2]
    carried.partial_fit(rows[count:]).review(5)
    assert learned(old) == before


def test_counts_offers_and_labels_carry_over_and_versions_go_on(world, model, newer, rng):
    old = adapted(world, model, rng, 1500)
    old.label({item.ref: item.label for item in old.review(10)[:4]})
    new = restarted(old.carried_to(newer))
    was, now = old.status(), new.status()
    for field in ("rows", "rows_learned", "rows_ignored", "labelled_rows", "labels", "to_review"):
        assert getattr(now, field) == getattr(was, field)
    assert (now.version, now.scene) == (was.version + 1, was.scene + 1)
    assert [item.ref for item in new.review(6)] == [item.ref for item in old.review(6)]
    assert set(new.refs()) == set(old.refs())


def test_labels_of_a_removed_class_are_kept_for_a_model_that_has_it_again(world, model, rng):
    rows, labels = world.draw(600, rng)
    fewer = SourceModel.fit(rows[labels > 0], labels[labels > 0])
    old = adapted(world, model, rng)
    old.teach(rows[:40] + offset(world), labels[:40])
    carried = old.carried_to(fewer).partial_fit(rows[40:] + offset(world))
    assert carried.carried_to(model).labelled().labels == labels[:40].tolist()
    assert accuracy(carried, rows[labels > 0] + offset(world), labels[labels > 0]) > 0.85


def test_a_frozen_stream_is_refitted_and_stays_frozen(world, model, newer, rng):
    old = adapted(world, model, rng)
    old.freeze()
    status = old.carried_to(newer).status()
    assert (status.frozen, status.serving) == (True, "aligned")


def test_a_stream_that_was_frozen_on_the_source_model_stays_on_it(world, model, newer, rng):
    old = adapted(world, model, rng, 8)
    while not old.predictor.version:
        old.partial_fit(world.draw(8, rng)[0] + offset(world))
    old.rollback()
    status = old.carried_to(newer).status()
    assert (status.frozen, status.serving) == (True, "source")


@pytest.mark.parametrize(("width", "extractor"), [(32, "ours"), (48, "theirs")])
def test_a_model_of_another_extractor_takes_no_rows_and_says_so(world, rng, width, extractor):
    old = adapted(world, SourceModel.fit(*world.draw(300, rng), extractor="ours"), rng, 101)
    old.teach(*world.draw(5, rng))
    new = old.carried_to(SourceModel.fit(*World(width).draw(300, rng), extractor=extractor))
    status = new.status()
    assert (status.serving, status.labels, status.rows, new.refs()) == ("source", 0, 101, [])
    assert "another extractor" in status.reason


def test_a_rollout_after_a_quiet_spell_keeps_the_adaptation(world, model, newer, rng):
    rows, labels = world.draw(1000, rng)
    rows += offset(world)
    copies = rows[0] + 0.03 * rows.std(0) * rng.normal(size=(900, world.width))
    carried = Adapter(model).partial_fit(rows).partial_fit(copies).carried_to(newer)
    assert accuracy(carried, rows, labels) > accuracy(newer, rows, labels) + 0.1
