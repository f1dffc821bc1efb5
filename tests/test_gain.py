"""The estimate of a fleet's gain, on made-up fleets whose true gain is known."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest

from streamda.gain import Tally, audit_order, pooled

ROWS = 10_000


def unaudited(changed):
    return Tally.of(ROWS, changed, 0, 0, 0, 0)


@pytest.mark.parametrize("cameras", [3, 40, 400])
def test_the_fleets_estimate_is_unbiased_and_its_interval_covers(cameras, rng):
    """The cameras that change the most answers gain the most on each, which tempts a bias."""
    changed = np.geomspace(50, 5000, cameras)
    chance_of_better = np.linspace(0.2, 0.9, cameras)
    truth = changed @ (2 * chance_of_better - 1) / (cameras * ROWS)
    found = []
    for trial in range(150):
        names = [f"{trial}/{number}" for number in range(cameras)]
        fleet = dict(zip(names, map(unaudited, changed), strict=True))
        counts = Counter(islice(audit_order(fleet, dict.fromkeys(names, 128)), 100))
        for name, size, chance in zip(names, changed, chance_of_better, strict=True):
            better = rng.binomial(counts[name], chance)
            fleet[name] = Tally.of(ROWS, size, better, counts[name] - better, counts[name], 0)
        found.append(pooled(fleet).figures())
    gains = [each["gain"] for each in found]
    assert np.mean(gains) == pytest.approx(truth, abs=3 * np.std(gains) / len(gains) ** 0.5)
    assert np.mean([x["gain_low"] <= truth <= x["gain_high"] for x in found]) > 0.85
    assert np.mean([x["gain_high"] - x["gain_low"] for x in found]) < 5 * np.std(gains)


def test_one_audited_camera_does_not_vouch_for_the_others():
    fleet = {"gate": Tally.of(ROWS, 2000, 100, 0, 100, 0), "a": unaudited(3000)}
    figures = pooled(fleet).figures()
    assert figures["gain_low"] < (2000 - 3000) / (2 * ROWS)


def test_a_camera_that_changes_no_answer_gains_nothing_and_needs_no_label():
    fleet = {"gate": Tally.of(ROWS, 2000, 30, 10, 50, 0), "idle": unaudited(0)}
    assert set(audit_order(fleet, {"gate": 5, "idle": 5})) == {"gate"}
    assert pooled(fleet).figures()["gain"] == pytest.approx(0.04)
    assert pooled({"idle": unaudited(0)}).figures()["gain"] is None


def test_a_later_audit_first_asks_the_cameras_that_have_had_too_few_turns():
    fleet = {"gate": Tally.of(ROWS, 2000, 20, 10, 30, 0), "yard": unaudited(2000)}
    order = list(islice(audit_order(fleet, {"gate": 128, "yard": 128}), 50))
    assert set(order[:29]) == {"yard"}
    assert order.count("gate") in (9, 10, 11)
