import pickle
from itertools import permutations

import msgspec
import numpy as np
import pytest
from scipy.signal import lfilter

from harness.scenes import fogged, parked, splice, swing
from harness.suites import domains
from harness.synthetic import World
from streamda import Adapter, SourceModel
from streamda.adaptation.state import copied
from streamda.monitoring.drift.detector import DriftDetector

BLOCK = 64


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def watch(model, features, detector=None, block=BLOCK):
    """Each change, by the number of rows seen when it was reported."""
    detector, found = detector or DriftDetector(model), {}
    rows, beliefs = model.standardise(features), model.predict_proba(features)
    for start in range(0, len(rows), block):
        if change := detector.update(rows[start : start + block], beliefs[start : start + block]):
            found[start + block] = change
    return found


def plain(state):
    return msgspec.to_builtins(state, enc_hook=np.ndarray.tolist)


def knock(model, size, rng):
    """An offset whose squared length is this share of the source's variance."""
    direction = rng.normal(size=model.width)
    return (
        direction
        * np.sqrt(size * model.sample.var(0).sum() / (direction @ direction))
        * model.scale
    )


def video(world, rows, correlation, rng):
    """Stationary rows whose noise and classes both have this autocorrelation."""
    features, labels = world.draw(rows, rng)
    noise = features - world.means[labels]
    noise[1:] *= np.sqrt(1 - correlation**2)
    run_starts = np.maximum.accumulate(np.arange(rows) * (rng.random(rows) >= correlation))
    return world.means[labels[run_starts]] + lfilter([1], [1, -correlation], noise, axis=0)


def runs(world, classes, rows, rng):
    return np.concatenate([world.draw(rows, rng, np.eye(world.classes)[c])[0] for c in classes])


@pytest.mark.parametrize("correlation", [0, 0.95])
def test_a_still_fleet_keeps_the_false_alarm_budget_and_a_step_is_still_caught(
    world, model, rng, correlation
):
    still, false_alarms, caught = 5120, 0, 0  # a million rows in all
    for _ in range(200):
        features = video(world, still + 384, correlation, rng) + knock(model, 0.2, rng)
        features[still:] += knock(model, 1, rng)
        found = watch(model, features)
        false_alarms += sum(row <= still for row in found)
        caught += any(row > still for row in found)
    assert false_alarms <= 1
    assert caught >= 190


def test_the_score_stays_low_on_a_still_camera_and_reaches_one_with_a_change(world, model, rng):
    detector, scores = DriftDetector(model), []
    for _ in range(100):
        watch(model, world.draw(BLOCK, rng)[0], detector)
        scores.append(detector.state.score)
    assert 0 < np.median(scores) < 0.15
    assert max(scores) < 0.6

    assert watch(model, world.draw(128, rng)[0] + knock(model, 1, rng), detector, block=128)
    assert detector.state.score >= 1


@pytest.mark.parametrize(("size", "large"), [(0.05, False), (0.3, True), (3, True)])
def test_a_step_is_reported_once_with_its_size_and_start(world, model, rng, size, large):
    features, _ = world.draw(4000, rng)
    features[1000:] += knock(model, size, rng)

    ((row, change),) = watch(model, features).items()

    assert 1000 < row <= 1400
    assert change.new
    assert change.size == pytest.approx(size, rel=0.35)
    assert change.large == large
    assert 1000 <= row - change.rows_ago <= 1048
    assert "sudden" in change.reason


@pytest.mark.parametrize("block", [1, 7, 128])
def test_a_step_is_caught_in_blocks_of_any_size(world, model, rng, block):
    features, _ = world.draw(1200, rng)
    features[800:] += knock(model, 0.5, rng)
    (row,) = watch(model, features, block=block)
    assert 800 < row <= 1000


@pytest.mark.parametrize("width", [1, 3, 300])
def test_a_step_is_caught_at_any_width(rng, width):
    labels = rng.integers(2, size=3000)
    features = rng.normal(size=(3000, width)) + 6 * labels[:, None] / np.sqrt(width)
    model = SourceModel.fit(features[:1000], labels[:1000])
    features[2600:] += knock(model, 4, rng)
    (row,) = watch(model, features[1000:])
    assert row > 1600


@pytest.mark.parametrize("distance", [0, 0.3])
def test_a_swing_of_the_class_mix_is_measured_and_is_no_change(world, model, rng, distance):
    camera, detector = knock(model, distance, rng), DriftDetector(model)
    before, _ = world.draw(1024, rng, [0.9, 0.1, 0, 0, 0])
    after, _ = world.draw(2048, rng, [0.1, 0.9, 0, 0, 0])

    assert not watch(model, before + camera, detector)
    assert detector.state.mix_shift < 0.1
    assert not watch(model, after[:128] + camera, detector)
    assert detector.state.mix_shift > 0.5
    assert not watch(model, after[128:] + camera, detector)
    assert detector.state.mix_shift < 0.1


def test_runs_of_unseen_classes_are_seldom_a_change_under_a_weak_model(rng):
    alarms = []
    for seed in range(4):
        world = World(classes=10, separation=0.8, seed=seed)
        model = SourceModel.fit(*world.draw(1500, rng))
        world.means += [knock(model, 0.03, rng) for _ in range(10)] + knock(model, 0.2, rng)
        features, labels = world.draw(2000, rng)
        assert np.mean(model.predict(features) == labels) < 0.5
        alarms += [
            bool(watch(model, runs(world, rng.permutation(10), 200, rng))) for _ in range(10)
        ]
    assert np.mean(alarms) <= 0.1


def test_a_knock_is_caught_while_the_class_mix_swings(world, model, rng):
    features = runs(world, [0, 1], 800, rng)
    features[800:] += knock(model, 1, rng)
    (row,) = watch(model, features)
    assert 800 < row <= 1200


def test_something_that_passes_in_a_few_rows_is_no_change(world, model, rng):
    features, _ = world.draw(3000, rng)
    features[1500:1516] += knock(model, 3, rng)
    assert not watch(model, features)


def test_day_and_night_are_new_only_once_but_a_third_scene_is_new(world, model, rng):
    night, knocked = knock(model, 0.5, rng), knock(model, 0.5, rng)
    scenes = [0, night, 0, night, 0, night, knocked]
    features = np.concatenate([world.draw(700, rng)[0] + scene for scene in scenes])
    found = watch(model, features).values()
    assert [change.new for change in found] == [True, False, False, False, False, True]


@pytest.mark.parametrize("size", [1, 4])
def test_a_gradual_dusk_is_new_only_on_the_first_day(world, model, rng, size):
    day = 4000
    darkness = np.clip(0.5 - 2 * np.cos(2 * np.pi * np.arange(8 * day) / day), 0, 1)
    features = world.draw(8 * day, rng)[0] + np.outer(darkness, knock(model, size, rng))
    found = watch(model, features)
    assert {row // day for row in found} == set(range(8))
    assert {row // day for row, change in found.items() if change.new} == {0}


def test_a_drift_too_slow_for_any_step_is_caught_as_long_as_it_lasts(world, model, rng):
    progress = np.clip((np.arange(60_000) - 5000) / 30_000, 0, 1)
    features = world.draw(60_000, rng)[0] + np.outer(progress, knock(model, 1, rng))
    found = watch(model, features)
    assert len(found) >= 2
    assert all(change.new and "slow" in change.reason for change in found.values())
    assert 5000 < min(found) < 20_000
    assert max(found) < 40_000


def test_a_restored_detector_carries_on_as_the_original_does(world, model, rng):
    night, ramp = knock(model, 0.5, rng), np.clip(np.arange(-3000, 9000) / 9000, 0, 1)
    features = world.draw(12_000, rng)[0] + np.outer(ramp, knock(model, 0.4, rng))
    features[700:1400] += night
    whole, parts = DriftDetector(model), np.split(features, 48)
    expected = [change for part in parts for change in watch(model, part, whole, 50).values()]
    assert [(c.new, "slow" in c.reason) for c in expected[:3]] == [
        (True, False),
        (False, False),
        (True, True),
    ]

    detector, found = DriftDetector(model), []
    for part in parts:
        saved, detector = copied(detector.state), DriftDetector(model)
        detector.state = saved
        found += watch(model, part, detector, block=50).values()
    assert found == expected
    assert plain(detector.state) == plain(whole.state)


def test_a_snapshot_is_not_changed_by_later_rows(world, model, rng):
    detector = DriftDetector(model)
    watch(model, world.draw(1000, rng)[0], detector)
    snapshot = copied(detector.state)
    before = plain(snapshot)
    assert watch(model, world.draw(1000, rng)[0] + knock(model, 1, rng), detector)
    assert plain(snapshot) == before


def test_the_state_stops_growing_however_many_scenes_pass(world, model, rng):
    detector, sizes = DriftDetector(model), []
    for _ in range(60):
        watch(model, world.draw(512, rng)[0] + knock(model, 1, rng), detector)
        sizes.append(len(pickle.dumps(detector.state)))
    assert max(sizes[40:]) < 1.05 * max(sizes[:20])


def test_a_mist_that_lifts_again_is_no_drift_and_the_same_one_is_if_it_stays(world, model, rng):
    rise, camera = np.linspace(0, 0.3, 3000), world.draw(4000, rng)[0]

    def reasons(shares):
        features = fogged(camera, np.r_[np.zeros(3000), rise, shares], np.random.default_rng(1))
        return [change.reason for change in watch(model, features, block=128).values()]

    assert not reasons(np.r_[rise[::-1], np.zeros(2000)])
    (reason,) = reasons(np.full(5000, 0.3))
    assert "slow" in reason


def test_a_lens_that_fogs_over_20_000_rows_is_caught(world, model, rng):
    fog = 0.5 * np.clip(np.arange(-4000, 20_000) / 20_000, 0, 1)
    row, change = min(watch(model, fogged(world.draw(4000, rng)[0], fog, rng)).items())
    assert row > 4000
    assert "slow" in change.reason


def test_parked_objects_raise_no_alarm_and_a_knock_among_them_does(world, model, rng):
    for _ in range(3):
        features = parked(world.draw(1000, rng)[0], 5500, rng)
        features[5000:] += knock(model, 1, rng)
        adapter = Adapter(model)
        assert adapter.partial_fit(features[:5000]).status().drift_events == 0
        assert adapter.partial_fit(features[5000:]).status().drift_events == 1


def test_objects_that_are_replaced_for_hours_are_no_slow_drift(parking, rng):
    model, cameras = parking
    for camera in cameras[:6]:
        adapter = Adapter(model).partial_fit(parked(camera.features, 12_000, rng))
        assert adapter.status().drift_events == 0


def test_an_adapter_counts_a_night_as_one_event_even_after_wild_and_stuck_rows(world, model, rng):
    adapter, night = Adapter(model), knock(model, 0.5, rng)
    adapter.partial_fit(world.draw(1000, rng)[0])
    adapter.partial_fit(world.draw(200, rng)[0] * 1e30)
    adapter.partial_fit(np.repeat(world.draw(1, rng)[0], 1000, axis=0))
    adapter.partial_fit(world.draw(500, rng)[0])
    assert adapter.status().drift_events == 0

    for scene in (night, 0, night):
        adapter.partial_fit(world.draw(800, rng)[0] + scene)
        assert adapter.status().drift_events == 1


@pytest.fixture(scope="module")
def parking(data_dir):
    cameras = domains(data_dir, "parking")
    return SourceModel.fit(*cameras[-1][1:]), cameras


def test_a_real_car_park_that_fills_up_raises_no_alarm(parking, rng):
    model, cameras = parking
    adapters = (Adapter(model).partial_fit(swing(camera, rng)) for camera in cameras)
    assert sum(adapter.status().drift_events > 0 for adapter in adapters) <= 1


def test_a_splice_of_real_cameras_is_caught_within_400_rows(parking, rng):
    model, cameras = parking
    caught = []
    for pair in permutations(cameras, 2):
        features = splice(*pair, rng)
        caught.append(len(features) - 400 < min(watch(model, features), default=0) <= len(features))
    assert np.mean(caught) >= 0.9


def test_a_camera_swapped_in_recorded_order_is_caught_and_the_weather_is_not(parking, rng):
    cameras = parking[1]
    source = [np.concatenate([camera[part] for camera in cameras[:3]]) for part in (1, 2)]
    model, caught = SourceModel.fit(*source), []

    def events(*parts):
        adapter = Adapter(model, method="offset")
        return adapter.partial_fit(np.concatenate(parts)).status().drift_events > 0

    for first, second in list(permutations(cameras, 2))[::2]:
        before, start = rng.integers(700, 1400), rng.integers(800)
        caught.append(events(first.features[:before], second.features[start : start + 768]))

    assert np.mean(caught) >= 0.8
    assert not any(events(camera.features) for camera in cameras)


def test_real_parked_cars_raise_no_alarm_and_another_view_of_them_does(parking, rng):
    (model, cameras), caught = parking, 0
    for camera, other in zip(cameras[:5], cameras[5:], strict=False):
        adapter = Adapter(model).partial_fit(parked(camera.features, 5000, rng))
        assert adapter.status().drift_events == 0
        caught += adapter.partial_fit(parked(other.features, 500, rng)).status().drift_events > 0
    assert caught >= 4
