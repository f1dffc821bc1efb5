"""A camera that watches one thing which seldom changes, such as a door."""

import numpy as np
import pytest

from harness.scenes import still
from harness.suites import domains
from streamda import Adapter, SourceModel
from tests.adaptation.cameras import accuracy, adapted, offset, restarted

NOISES = [0, 0.02, 0.15, 0.5]  # of a class's own spread; 0 is a sender that repeats one vector


def frames(world, picture, count, noise, rng):
    rows, labels = world.draw(count, rng)
    return (picture + noise * (rows - world.means[labels])).astype(np.float32)


@pytest.fixture
def camera(world, rng):
    """Varied rows of a camera with an offset, and their labels."""
    rows, labels = world.draw(1000, rng)
    return rows + offset(world), labels


def misread(adapter, camera):
    """A row between two classes, and as its true class the adapter's second choice."""
    rows, labels = camera
    between = 0.55 * rows[labels == 0][0] + 0.45 * rows[labels == 1][0]
    return between, int(adapter.predict_proba([between])[0].argsort()[-2])


@pytest.mark.parametrize("noise", NOISES)
def test_a_quiet_scene_keeps_the_model_that_it_has_earned(world, model, rng, camera, noise):
    adapter, (rows, labels) = adapted(world, model, rng), camera
    before = accuracy(adapter, rows, labels)
    assert before > accuracy(model, rows, labels) + 0.1
    door = rows[(adapter.predict(rows) == labels) & (model.predict(rows) != labels)][0]

    quiet = frames(world, door, 1500, noise, rng)
    # The scene then comes to life again, while copies of the door still fill the memory.
    for batch in np.split(np.r_[quiet, world.draw(700, rng)[0] + offset(world)], 22):
        status = adapter.partial_fit(batch).status()
        assert (status.serving, status.drift_events) == ("aligned", 0)
        assert accuracy(adapter, rows, labels) > before - 0.03


@pytest.mark.parametrize("varied_rows", [0, 600])
@pytest.mark.parametrize("noise", NOISES[1:])
def test_a_door_that_opens_now_and_then_is_healthy(world, model, rng, noise, varied_rows):
    adapter = Adapter(model).partial_fit(world.draw(varied_rows, rng)[0])
    closed, opened = (world.draw(1, rng, mix)[0] for mix in np.eye(world.classes)[:2])
    for picture, count in [(closed, 500), (opened, 30), (closed, 300), (opened, 200)] * 2:
        for batch in np.array_split(frames(world, picture, count, noise, rng), 5):
            status = adapter.partial_fit(batch).status()
            assert (status.feed, status.drift_events) == ("ok", 0)
        assert status.health > 0.7  # the shipped alert fires under two thirds of the fleet's


@pytest.mark.parametrize("noise", NOISES)
def test_without_labels_a_single_object_loses_no_answers(world, model, rng, camera, noise):
    for door, label in zip(*(each[:6] for each in camera), strict=True):
        adapter = Adapter(model).partial_fit(frames(world, door, 700, noise, rng))
        later = frames(world, door, 500, noise, rng)
        assert accuracy(adapter, later, label) > accuracy(model, later, label) - 0.05


@pytest.mark.parametrize("noise", NOISES)
def test_a_review_mends_a_scene_that_has_always_been_quiet(world, model, rng, camera, noise):
    adapter = Adapter(model)
    door, label = misread(adapter, camera)
    adapter.partial_fit(frames(world, door, 256, noise, rng))
    adapter.label({item.ref: label for item in adapter.review(20)})
    assert accuracy(adapter, frames(world, door, 200, noise, rng), label) > 0.95

    adapter = restarted(adapter).partial_fit(frames(world, door, 1500, noise, rng))
    assert accuracy(adapter, frames(world, door, 200, noise, rng), label) > 0.95
    assert accuracy(adapter, *camera) > accuracy(model, *camera) - 0.1


@pytest.mark.parametrize("given", ["by ref", "with the traffic"])
@pytest.mark.parametrize("noise", NOISES)
def test_labels_mend_a_scene_that_has_gone_quiet(world, model, rng, camera, noise, given):
    adapter = adapted(world, model, rng)
    before, (door, label) = accuracy(adapter, *camera), misread(adapter, camera)
    adapter.partial_fit(frames(world, door, 600, noise, rng))
    if given == "by ref":
        assert adapter.label({str(row): label for row in range(1100, 1120)}).accepted
    else:
        adapter.partial_fit(frames(world, door, 20, noise, rng), [label] * 20)
    adapter.partial_fit(frames(world, door, 200, noise, rng))
    assert accuracy(adapter, frames(world, door, 200, noise, rng), label) > 0.95
    assert accuracy(adapter, *camera) > before - 0.1


def test_a_frozen_picture_is_reported_until_the_cameras_noise_is_back(world, model, rng, camera):
    adapter, door = adapted(world, model, rng), camera[0][0]
    status = adapter.partial_fit(frames(world, door, 200, 0, rng)).status()
    assert (status.feed, status.health) == ("stuck", 0)
    assert "frozen" in status.held_back
    assert adapter.partial_fit(frames(world, door, 200, 0.02, rng)).status().feed == "ok"


def test_a_camera_that_goes_blind_is_reported_and_has_its_model_next_morning(
    world, model, rng, camera
):
    adapter = adapted(world, model, rng)
    before, dark = accuracy(adapter, *camera), 1 + 2 * rng.normal(size=world.width)
    for _ in range(2):
        assert adapter.partial_fit(frames(world, dark, 900, 0.15, rng)).status().feed == "blind"
        assert accuracy(adapter, *camera) > before - 0.03
        assert adapter.partial_fit(world.draw(300, rng)[0] + offset(world)).status().feed == "ok"


def test_a_featureless_picture_is_blind_from_its_first_row(model, rng):
    grey = rng.normal(1, 0.002, (200, model.width))
    assert Adapter(model).partial_fit(grey).status().feed == "blind"


def test_one_real_parking_bay_is_not_blind_for_being_unlike_the_source(data_dir, rng):
    *cameras, source = domains(data_dir, "parking")
    model = SourceModel.fit(source.features, source.labels)
    for rows in (camera.features for camera in cameras):
        for bay in rng.choice(rows, 3):
            assert Adapter(model).partial_fit(still(rows, bay, 200, rng)).status().feed == "ok"
