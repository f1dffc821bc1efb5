"""Near-copies, as a tracker sends them, neither crowd out other rows nor count as evidence."""

import numpy as np
import pytest

from harness.fleets import accuracy, answers, answers_with_copies, fleets
from streamda import Adapter
from tests.adaptation.cameras import arrays, offset

OBJECTS, COPIES = 300, 20


@pytest.fixture(scope="module")
def camera(world):
    rng = np.random.default_rng(0)
    rows, labels = world.draw(OBJECTS, rng)
    rows += offset(world, 0.7)
    noise = 0.15 * rows.std(0) * rng.normal(size=(OBJECTS * COPIES, world.width))
    return rows, labels, (np.repeat(rows, COPIES, axis=0) + noise).astype(np.float32)


@pytest.fixture
def adapter(model, camera):
    return Adapter(model).partial_fit(camera[2])


def test_the_basis_and_the_fit_see_each_object_once(model, camera, adapter):
    rows, labels, _ = camera
    once = Adapter(model).partial_fit(rows)
    assert adapter.status().rows_learned == pytest.approx(OBJECTS, rel=0.1)
    assert adapter.status().refreshes <= once.status().refreshes + 2
    assert len(adapter.sample(1000)) > 0.9 * OBJECTS
    assert accuracy(adapter.predict(rows), labels) > accuracy(once.predict(rows), labels) - 1.5


def test_copies_of_a_few_objects_do_not_open_the_gate(model, camera):
    few = np.random.default_rng(1).permutation(camera[2][: 10 * COPIES])
    status = Adapter(model).partial_fit(few).status()
    assert (status.serving, status.refreshes) == ("source", 0)
    assert "16 distinct rows" in status.held_back


def test_review_offers_each_object_once_and_from_the_whole_scene(adapter):
    objects = [int(item.ref) // COPIES for item in adapter.review(60)]
    assert len(set(objects)) >= 58
    assert np.median(objects) < 0.8 * OBJECTS


def test_a_recent_copy_can_still_be_labelled_by_its_own_ref(camera, adapter):
    last = len(camera[2]) - 1
    assert adapter.label({str(last - 300): 1, str(last - 301): 1}).accepted == 2
    np.testing.assert_allclose(
        adapter.labelled().rows, camera[2][[last - 300, last - 301]], atol=0.01
    )


def test_memory_stays_bounded(world, model, rng):
    adapter, sizes = Adapter(model), []
    for _ in range(3):
        rows = np.repeat(world.draw(600, rng)[0], 8, axis=0)
        adapter.partial_fit(rows + 0.05 * rng.normal(size=rows.shape))
        sizes.append(sum(each.nbytes for each in arrays(adapter.state().memory)))
    assert sizes[2] < 1.1 * sizes[0]


def test_a_real_camera_gains_as_much_with_copies(data_dir, rng):
    fleet = fleets(data_dir, "parking")[1]
    model, (_, rows, labels) = fleet.fit(), list(fleet.cameras())[4]
    once, copied = answers(Adapter(model), rows), answers_with_copies(Adapter(model), rows, rng)
    source = accuracy(model.predict(rows), labels)
    assert accuracy(copied, labels) > accuracy(once, labels) - 1.5 > source + 1


@pytest.mark.filterwarnings("error")
def test_a_review_does_not_take_away_the_only_distinct_rows(model, camera, rng):
    door = camera[0][0] + 0.05 * rng.normal(size=(2000, model.width))
    adapter = Adapter(model).partial_fit(door[:1500])
    before = adapter.sample(10)
    assert len(adapter.review(20)) == 20
    adapter.freeze()
    adapter.resume()
    assert np.array_equal(adapter.partial_fit(door[1500:]).sample(10), before)
    assert len(before)
