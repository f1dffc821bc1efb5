"""Real streams on which adapting does harm without a sound guard, or too little with one."""

from itertools import combinations, product

import numpy as np
import pytest

from harness.fleets import accuracy, answers, fleets
from harness.suites import domains
from streamda import Adapter, SourceModel


def gain(model, rows, labels):
    return accuracy(answers(Adapter(model), rows), labels) - accuracy(model.predict(rows), labels)


@pytest.mark.parametrize("half", [0, 1])
def test_outdoor_objects_whose_classes_have_many_modes_lose_nothing(data_dir, half):
    fleet = fleets(data_dir, "robot")[half]
    model = fleet.fit()
    for order, seeds in (("natural", [0]), ("few", [0, 1, 2])):
        streams = [camera for seed in seeds for camera in fleet.cameras(order, seed)]
        assert np.mean([gain(model, rows, labels) for _, rows, labels in streams]) > -1


def test_a_stream_of_almost_only_two_classes_loses_little(data_dir):
    amazon, _, webcam = domains(data_dir, "office31")
    model = SourceModel.fit(webcam.features, webcam.labels)
    for draw in range(4):
        rows, labels = lopsided(amazon, np.random.default_rng(draw))
        assert gain(model, rows, labels) > -3


def lopsided(domain, rng, count=1000):
    common = np.isin(domain.labels, rng.choice(np.unique(domain.labels), 2, replace=False))
    chances = np.where(common, 0.98 / common.sum(), 0.02 / (~common).sum())
    chosen = rng.choice(len(common), count, p=chances)
    noise = rng.normal(size=(count, domain.features.shape[1])) * domain.features.std(0)
    return domain.features[chosen] + 0.1 * noise, domain.labels[chosen]


def test_a_camera_that_sees_one_class_is_not_cut_in_two(data_dir):
    cameras = {each.name: each for each in domains(data_dir, "parking")}
    model, (_, rows, labels) = SourceModel.fit(*cameras["cameraB"][1:]), cameras["camera4"]
    for seen in (0, 1):
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(labels == seen))
        assert gain(model, rows[chosen], labels[chosen]) > -3


def test_adapting_lowers_the_rate_of_false_unknown(data_dir):
    fleet = fleets(data_dir, "parking")[1]
    model, rates = fleet.fit(), []
    for _, rows, _ in fleet.cameras():
        adapter, (earlier, later) = Adapter(model, setting="open"), np.array_split(rows, 2)
        before = adapter.predict(later) == "unknown"
        after = adapter.partial_fit(earlier).predict(later) == "unknown"
        rates.append([before.mean(), after.mean()])
    before, after = np.mean(rates, axis=0)
    assert after < 0.9 * before


def test_a_camera_far_from_the_source_still_calls_some_new_rows_unknown(data_dir):
    art, _, photo, _ = domains(data_dir, "pacs")
    known = photo.labels < 4
    adapter = Adapter(SourceModel.fit(photo.features[known], photo.labels[known]), setting="open")
    new = art.features[art.labels >= 4]
    adapter.partial_fit(np.random.default_rng(0).permutation(art.features))
    assert np.mean(adapter.predict(new) == "unknown") > 0.2
    assert np.mean(adapter.predict(art.features[art.labels < 4]) == "unknown") < 0.05


def test_an_offset_that_every_class_shares_is_taken_off_as_a_running_mean_would(data_dir):
    fleet = fleets(data_dir, "pacs")[2]  # from photos
    model = fleet.fit()
    assert np.mean([gain(model, rows, labels) for _, rows, labels in fleet.cameras()]) > 10


def test_the_halves_of_one_class_are_not_taken_for_two_classes_with_an_offset(data_dir):
    source, *cameras = domains(data_dir, "sensor")
    gains = []
    for pair in combinations(range(6), 2):
        kept = np.isin(source.labels, pair)
        model = SourceModel.fit(source.features[kept], source.labels[kept])
        for (_, rows, labels), seen in product(cameras, pair):
            if np.sum(chosen := labels == seen) >= 60:
                gains.append(gain(model, rows[chosen][:300], labels[chosen][:300]))
    assert min(gains) > -10
