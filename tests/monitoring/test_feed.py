import numpy as np
import pytest

from harness.fleets import ORDERS, fleets
from harness.scenes import parked, still
from harness.suites import ALL_SUITES
from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.state import copied
from streamda.model.scores import unit
from streamda.monitoring.feed.checks import FeedChecks


def rotation(width, rng):
    return np.linalg.qr(rng.normal(size=(width, width))).Q


# Each with words of the likely cause.
WRONG = {
    "shuffled": (lambda rows, rng: rng.permutation(rows, axis=1), "another order"),
    "off by one": (lambda rows, rng: np.roll(rows, 1, axis=1), "another order"),
    "rotated": (lambda rows, rng: rows @ rotation(rows.shape[1], rng), "rotated"),
    "noise": (lambda rows, rng: rng.normal(0, rows.std(), rows.shape), "another extractor"),
    "normalised": (lambda rows, rng: unit(rows), "is the sender normalising"),
    "times 255": (lambda rows, rng: rows * 255, "has a unit changed"),
    "over 255": (lambda rows, rng: rows / 255, "has a unit changed"),
}


@pytest.fixture(scope="module", params=["made up", "parking"])
def site(request):
    """A source model fitted on vectors that are not normalised, and another camera's rows."""
    if request.param == "parking":
        folder = request.getfixturevalue("data_dir") / ALL_SUITES["parking"].folder
        source, camera = (np.load(folder / f"camera{name}.npz") for name in "B5")
        model = SourceModel.fit(source["features"], source["labels"])
        return model, camera["features"].astype(np.float32), camera["labels"]
    world, rng = World(width=256, separation=6), np.random.default_rng(0)
    rows, labels = world.draw(1800, rng)
    return SourceModel.fit(*world.draw(1000, rng)), rows + rng.normal(0, 0.1, 256), labels


def verdicts(model, rows, block=32):
    checks, found = FeedChecks(model), set()
    for start in range(0, len(rows), block):
        checks.update(model.standardise(rows[start : start + block].astype(np.float32)))
        found.add(checks.feed)
    return found


@pytest.mark.parametrize("good_rows", [0, 600])
@pytest.mark.parametrize("fault", WRONG)
def test_wrong_vectors_are_foreign_with_their_cause_until_they_are_mended(
    site, rng, fault, good_rows
):
    (model, rows, _), (spoil, cause) = site, WRONG[fault]
    adapter, wrong = Adapter(model).partial_fit(rows[:good_rows]), spoil(rows[600:1000], rng)

    before = adapter.partial_fit(wrong[:256]).status()
    status = adapter.partial_fit(wrong[256:]).status()
    assert (before.feed, status.feed, status.serving) == ("foreign", "foreign", "source")
    assert cause in status.held_back
    assert status.rows_learned == before.rows_learned

    assert adapter.partial_fit(rows[1000:1200]).status().feed == "ok"


def test_raw_vectors_are_foreign_to_a_model_fitted_on_normalised_ones(site):
    _, rows, labels = site
    adapter = Adapter(SourceModel.fit(unit(rows[:300]), labels[:300]))
    assert "stopped normalising" in adapter.partial_fit(rows[300:400]).status().held_back


def test_a_source_of_nearly_unit_length_takes_normalised_vectors(world, rng):
    rows, labels = world.draw(800, rng)
    model = SourceModel.fit(np.round(127 * unit(rows[:400])) / 127, labels[:400])
    assert verdicts(model, unit(rows[400:])) == {"ok"}


def test_a_narrow_source_calls_no_camera_foreign_however_far_it_is_shifted(rng):
    world = World(width=16)
    model = SourceModel.fit(*world.draw(500, rng))
    for _ in range(20):
        assert verdicts(model, world.draw(256, rng)[0] + rng.normal(size=16)) == {"ok"}


def test_a_lens_that_is_covered_from_the_first_frame_is_blind_until_it_is_uncovered(site, rng):
    model, rows, _ = site
    cover = rows.mean(0) + 2 * rows.std(0) * rng.normal(size=model.width)
    adapter = Adapter(model)
    status = adapter.partial_fit(still(rows, cover, 400, rng)).status()
    assert (status.feed, status.serving) == ("blind", "source")
    assert "lens covered" in status.held_back
    assert adapter.partial_fit(rows[:100]).status().feed == "ok"


def test_a_still_picture_with_fresh_noise_is_healthy_and_stays_out_of_the_basis(site, rng):
    model, rows, _ = site
    adapter, picture = Adapter(model).partial_fit(rows[:600]), model.restore_units(model.sample[0])
    before = adapter.partial_fit(still(rows, picture, 128, rng)).status()
    status = adapter.partial_fit(still(rows, picture, 400, rng)).status()
    assert status.feed == "ok"
    assert status.rows_learned == before.rows_learned


@pytest.mark.parametrize("slots", [3, 12])
def test_a_camera_that_sees_one_class_all_night_is_healthy(site, rng, slots):
    model, rows, labels = site
    empty = rows[labels == 0]
    assert verdicts(model, empty) == {"ok"}
    assert verdicts(model, parked(empty, 1000, rng, slots, frames=10_000)) == {"ok"}


@pytest.mark.parametrize("fault", ["shuffled", "blind"])
def test_restored_checks_carry_on_as_the_original_does(site, rng, fault):
    model, rows, _ = site
    bad = still(rows, 3 * rows[0], 160, rng) if fault == "blind" else rows[:160, ::-1]
    whole, checks, seen = FeedChecks(model), FeedChecks(model), set()
    for block in np.split(model.standardise(np.r_[bad, rows[:160]].astype(np.float32)), 20):
        saved, checks = copied(checks.state), FeedChecks(model)
        checks.state = saved
        assert np.array_equal(checks.update(block), whole.update(block))
        assert (checks.trouble, checks.copies) == (whole.trouble, whole.copies)
        seen.add(checks.feed)
    assert len(seen) > 1


@pytest.mark.parametrize("suite", ["parking", "activity", "robot", "sensor", "digits"])
def test_no_real_healthy_stream_is_in_trouble(data_dir, suite):
    fleet = fleets(data_dir, suite)[0]
    model = fleet.fit()
    for order in ORDERS:
        for camera in fleet.cameras(order):
            assert verdicts(model, camera.features, 64) == {"ok"}, (order, camera.name)
