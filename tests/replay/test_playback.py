"""Playing rows through an adapter, with and without tuning."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamda import Adapter
from streamda.dann import job
from streamda.extras import torch_installed
from streamda.replay.playback import MOMENTS, PlaybackSettings, play

needs_torch = pytest.mark.skipif(not torch_installed(), reason="needs torch")


def test_each_batch_is_answered_before_it_is_learned_from(model, shifted):
    rows = shifted.rows[:403]
    adapter, answers, versions = Adapter(model), [], []
    for batch in np.split(rows, range(8, len(rows), 8)):
        answers += adapter.predict(batch).tolist()
        versions += [adapter.status().version] * len(batch)
        adapter.partial_fit(batch)

    batches = []
    played = play(model, rows, advance=batches.append)
    assert played.adapted.tolist() == answers != played.frozen.tolist()
    assert played.frozen.tolist() == model.predict(rows).tolist()
    assert played.versions.tolist() == versions
    assert sum(batches) == played.moments[-1]["rows"] == 403


def test_a_data_frame_meets_the_models_columns_by_name(model, shifted):
    frame = pd.DataFrame(shifted.rows[:40]).add_prefix("f")
    played = play(replace(model, columns=tuple(frame)), frame.iloc[:, ::-1])
    assert played.frozen.tolist() == model.predict(shifted.rows[:40]).tolist()


def test_a_long_stream_keeps_every_decision_and_a_bounded_number_of_moments(model, world):
    played = play(model, world.draw(9000, np.random.default_rng(3))[0] + 1)
    assert np.all(np.diff([decision.number for decision in played.decisions]) == 1)
    assert played.decisions[0].row < 500
    assert played.decisions[-1] == played.status.decisions[-1]
    assert MOMENTS // 2 < len(played.moments) <= MOMENTS + 1


@needs_torch
def test_tuning_is_scheduled_by_rows_and_its_model_meets_the_guard(model, shifted):
    settings = PlaybackSettings(tuning=job.TuningSettings(rounds=2, steps=5), tune_every=600)
    tuned, plain = play(model, shifted.rows, settings), play(model, shifted.rows)
    assert (tuned.tunings, tuned.failed_tunings) == (1, [])
    assert tuned.status.promotions + tuned.status.refusals == 1
    np.testing.assert_array_equal(tuned.confidence[:600], plain.confidence[:600])


def test_a_failed_tuning_is_reported_and_changes_no_answer(model, shifted, monkeypatch):
    def diverge(_):
        raise ValueError("training diverged")

    monkeypatch.setattr("streamda.replay.playback.torch_installed", lambda: True)
    monkeypatch.setattr("streamda.replay.playback.run", diverge)
    played = play(model, shifted.rows, PlaybackSettings(tune_every=600))
    assert played.failed_tunings == ["the tuning at row 600 failed: training diverged"]
    np.testing.assert_array_equal(played.adapted, play(model, shifted.rows).adapted)


def test_tuning_without_torch_says_what_to_install(monkeypatch):
    monkeypatch.setattr("streamda.replay.playback.torch_installed", lambda: False)
    with pytest.raises(ValueError, match=r"pip install .torch"):
        PlaybackSettings(tune_every=500)
