"""The estimate of a fleet's gain, on made-up fleets whose true gain is known."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest

from streamda.gain import CameraAudit, Tally, audit_order, next_audit, pooled, shows_loss

ROWS = 10_000


def unaudited(changed):
    return CameraAudit(unaudited=Tally.of(ROWS, changed, 0, 0, 0, 0))


def audited(changed, better, worse, labels, later=Tally()):
    return CameraAudit(latest=Tally.of(ROWS, changed, better, worse, labels, 0), unaudited=later)


def after_audits(names, periods, rng):
    """Each period of traffic ends in an audit. It has each camera's changed and better answers."""
    fleet = dict.fromkeys(names, CameraAudit())
    waiting = {name: np.zeros(3) for name in names}
    for period in periods:
        for name, *counts in zip(names, *period, strict=True):
            waiting[name] += ROWS, *counts
            since, old = Tally.of(*waiting[name][:2].tolist(), 0, 0, 0, 0), fleet[name]
            fleet[name] = CameraAudit(old.number, old.earlier, old.latest, since)
        number, order = next_audit(fleet), audit_order(fleet, dict.fromkeys(names, 128))
        for name, labels in Counter(islice(order, 100)).items():
            (rows, changed, right), waiting[name] = waiting[name].tolist(), np.zeros(3)
            better = rng.binomial(labels, right / changed)
            earlier = Tally.total([fleet[name].earlier, fleet[name].latest])
            latest = Tally.of(rows, changed, better, labels - better, labels, 0)
            fleet[name] = CameraAudit(number, earlier, latest)
    return pooled(fleet).figures()


@pytest.mark.parametrize("audits", [1, 2])
@pytest.mark.parametrize("cameras", [3, 80, 300])
def test_the_fleets_estimate_is_unbiased_and_its_interval_covers(cameras, audits, rng):
    """The cameras that change the most answers gain the most on each, and later all lose."""
    changed = np.geomspace(50, 2000, cameras)
    periods = [(changed, changed * np.linspace(0.2, 0.9, cameras)), (3 * changed, changed)][:audits]
    truth = sum(np.sum(2 * better - all) for all, better in periods) / (audits * cameras * ROWS)
    found = [after_audits([f"{x}/{n}" for n in range(cameras)], periods, rng) for x in range(100)]
    gains = [each["gain"] for each in found]
    assert np.mean(gains) == pytest.approx(truth, abs=3 * np.std(gains) / len(gains) ** 0.5)
    assert np.mean([x["gain_low"] <= truth <= x["gain_high"] for x in found]) > 0.84
    assert np.mean([x["gain_high"] - x["gain_low"] for x in found]) < 5 * np.std(gains)


def test_one_audited_camera_does_not_vouch_for_the_others():
    figures = pooled({"gate": audited(2000, 100, 0, 100), "a": unaudited(3000)}).figures()
    assert figures["gain_low"] < (2000 - 3000) / (2 * ROWS)


def test_a_camera_that_changes_no_answer_gains_nothing_and_needs_no_label():
    fleet = {"gate": audited(2000, 30, 10, 50), "idle": unaudited(0)}
    assert set(audit_order(fleet, {"gate": 5, "idle": 5})) == {"gate"}
    assert pooled(fleet).figures()["gain"] == pytest.approx(0.04)
    assert pooled({"idle": unaudited(0)}).figures()["gain"] is None
    assert pooled({}).figures()["gain"] is None


@pytest.mark.parametrize(("changed", "gain"), [(0, -0.1), (2000, -0.2), (9000, -0.2)])
def test_a_result_stands_for_later_traffic_only_as_far_as_answers_still_change(changed, gain):
    fleet = {"gate": audited(2000, 0, 20, 20, later=unaudited(changed).unaudited)}
    assert pooled(fleet).figures()["gain"] == pytest.approx(gain)


def test_an_audit_that_goes_on_first_asks_the_cameras_that_have_had_too_few_turns():
    fleet = {"gate": audited(2000, 20, 10, 30), "yard": unaudited(2000)}
    order = list(islice(audit_order(fleet, {"gate": 128, "yard": 128}), 50))
    assert set(order[:29]) == {"yard"}
    assert order.count("gate") in (9, 10, 11)


@pytest.mark.parametrize(("rate", "least", "most"), [(0.5, 0, 0.1), (0.75, 0.95, 1)])
def test_labels_that_come_one_at_a_time_show_a_loss_only_if_there_is_one(rate, least, most, rng):
    counts = (rng.random((400, 100)) < rate).cumsum(1).tolist()
    shown = [any(shows_loss(x, n - x, 1) for n, x in enumerate(each, 1)) for each in counts]
    assert least <= np.mean(shown) <= most
