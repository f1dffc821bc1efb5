"""What an operator can do to a stream."""

import numpy as np
import pytest

from streamda import Adapter
from tests.adaptation.cameras import accuracy, adapted, offset


def test_a_frozen_stream_keeps_its_model_but_still_reports_a_change(world, model, rng):
    adapter = adapted(world, model, rng, 1024)
    adapter.freeze()
    before, (rows, labels) = adapter.status(), world.draw(1000, rng)
    rows -= offset(world)
    answers = adapter.predict_proba(rows)
    status = adapter.partial_fit(rows).status()
    assert np.array_equal(adapter.predict_proba(rows), answers)
    assert (status.version, status.rows_learned) == (before.version, before.rows_learned)
    assert status.drift_events == 1

    adapter.resume()
    adapter.partial_fit(world.draw(400, rng)[0] - offset(world))
    assert accuracy(adapter, rows, labels) > 0.9


def test_a_rollback_serves_the_version_before_and_stays_there(world, model, rng):
    adapter = adapted(world, model, rng, 200)
    earlier = adapter.predictor
    while adapter.predictor is earlier:
        adapter.partial_fit(world.draw(8, rng)[0] + offset(world))
    adapter.rollback()
    adapter.partial_fit(world.draw(1000, rng)[0] + offset(world))
    assert adapter.predictor.version == earlier.version
    rows = world.draw(50, rng)[0]
    assert np.array_equal(adapter.predict_proba(rows), earlier.probabilities(rows))
    assert adapter.status().frozen


def test_a_new_stream_has_nothing_to_roll_back_to(model):
    adapter = Adapter(model)
    with pytest.raises(ValueError, match="no earlier version"):
        adapter.rollback()
    assert not adapter.status().frozen


def test_a_reset_serves_the_source_and_never_reuses_a_version(world, model, rng):
    adapter = adapted(world, model, rng)
    last = adapter.status().version
    adapter.reset()
    assert (adapter.status().serving, adapter.status().dims) == ("source", 0)
    assert adapter.partial_fit(world.draw(64, rng)[0] + offset(world)).status().version > last


def test_after_a_reset_a_stream_goes_on_exactly_as_a_new_one(world, model, rng):
    rows, labels = world.draw(1003, rng)
    used = adapted(world, model, rng, 1024).partial_fit(rows - offset(world), labels)
    assert used.status().drift_events == 1
    used.reset()
    status = used.status()
    assert (status.labelled_rows, status.accuracy, status.agreement) == (0, None, None)
    assert status.rows == status.rows_learned + status.rows_ignored

    new = Adapter(model)
    for batch in np.split(world.draw(600, rng)[0] + offset(world, seed=1), 20):
        answers = [each.partial_fit(batch).predict_proba(rows) for each in (used, new)]
        assert np.array_equal(*answers)
        assert used.status().drift_score == new.status().drift_score


def test_a_reset_clears_a_stuck_feed(world, model, rng):
    adapter = Adapter(model).partial_fit(np.tile(world.draw(1, rng)[0], (100, 1)))
    assert adapter.status().feed == "stuck"
    adapter.reset()
    assert adapter.status().feed == "ok"


def test_restoring_into_a_used_adapter_leaves_nothing_of_its_past(world, model, rng):
    saved = adapted(world, model, rng, 300)
    used = Adapter(model).partial_fit(*world.draw(501, rng))
    used.restore(saved.state())
    assert used.status() == saved.status()
