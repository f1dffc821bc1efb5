import json
import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from sklearn.linear_model import LogisticRegression

from harness.synthetic import World
from streamda import SourceModel
from streamda.model import source, source_file
from tests.adaptation.cameras import accuracy


@pytest.fixture
def unseen(world, rng):
    return world.draw(4000, rng)


def test_it_is_about_as_accurate_as_logistic_regression_and_says_so(world, model, unseen):
    peer = LogisticRegression().fit(*world.draw(1500, np.random.default_rng(1)))
    assert accuracy(model, *unseen) > accuracy(peer, *unseen) - 0.02
    assert model.accuracy == pytest.approx(accuracy(model, *unseen), abs=0.03)


def test_its_confidence_is_its_accuracy(rng):
    world = World(separation=1)
    model, (rows, labels) = SourceModel.fit(*world.draw(1500, rng)), world.draw(4000, rng)
    assert accuracy(model, rows, labels) < 0.85
    confidence = model.predict_proba(rows).max(1).mean()
    assert confidence == pytest.approx(accuracy(model, rows, labels), abs=0.03)


@pytest.mark.parametrize("names", [[7, -2, 40, 3, 2**40], ["b", "A", "1", "é", "=1+1"]])
def test_labels_come_back_as_they_went_in_also_through_a_file(world, rng, tmp_path, names):
    rows, labels = world.draw(300, rng)
    given = [names[label] for label in labels]
    SourceModel.fit(rows, given).save(tmp_path / "model")
    assert accuracy(SourceModel.load(tmp_path / "model"), rows, np.array(given)) > 0.9


def test_features_of_very_different_scales_all_count(world, model, rng, unseen):
    units = 10.0 ** rng.integers(-4, 5, world.width)
    rows, labels = world.draw(1500, rng)
    scaled = SourceModel.fit(rows * units, labels)
    assert accuracy(scaled, unseen[0] * units, unseen[1]) > accuracy(model, *unseen) - 0.03


@pytest.mark.parametrize("flicker", [0, 1e-6])
def test_a_near_constant_feature_does_not_blow_up_when_it_moves(world, rng, unseen, flicker):
    rows, labels = world.draw(1000, rng)
    model = SourceModel.fit(np.c_[rows, rng.normal(5, flicker, 1000)], labels)
    still, moved = (np.c_[unseen[0], np.full(4000, level)] for level in (5, 6))
    assert np.mean(model.predict(still) == model.predict(moved)) > 0.99


def test_a_rare_class_is_not_swallowed(world, rng, unseen):
    model = SourceModel.fit(*world.draw(2000, rng, [0.9, 0.07, 0.01, 0.01, 0.01]))
    rows, labels = unseen
    assert min(np.mean(model.predict(rows[labels == each]) == each) for each in range(5)) > 0.75


def test_more_columns_than_rows_are_fine(rng):
    world = World(width=1000, classes=3, separation=8)
    assert accuracy(SourceModel.fit(*world.draw(30, rng)), *world.draw(300, rng)) > 0.9


def test_the_file_is_no_larger_for_a_million_rows(rng, tmp_path):
    world, sizes = World(width=8, classes=2), []
    for count in (source.SAMPLE_ROWS, 1_000_000):
        SourceModel.fit(*world.draw(count, rng)).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] < sizes[0] + 64


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([[1], [2], [3]], [0, 1], "3 rows need 3 labels"),
        ([[1], [2], [3]], [0, 0, 0], "two classes"),
        ([[1], [2], [3]], [0, 1, 2], "look like ids"),
        ([[1], [2], [3]], [0, 0.5, 0], "row 2 has the label 0.5"),
        ([[1], [2], [3]], [0, None, 0], "row 2 has the label None"),
        ([[1], [1], [1]], [0, 1, 1], "all rows are the same"),
        ([[1], [np.nan], [3]], [0, 1, 1], "row 2, value 1"),
    ],
)
def test_a_source_that_cannot_be_learned_is_refused_with_the_cause(features, labels, message):
    with pytest.raises(ValueError, match=message):
        SourceModel.fit(features, labels)


def test_a_loaded_model_is_the_saved_one(model, model_path, unseen):
    loaded = SourceModel.load(model_path)
    assert loaded.fingerprint == model.fingerprint
    assert np.array_equal(loaded.predict_proba(unseen[0]), model.predict_proba(unseen[0]))


def test_a_file_of_format_1_keeps_its_fingerprint_also_when_saved_again(tmp_path):
    kept = Path(__file__).parents[1] / "daemon/earlier/format-1/source.sda"
    with safetensors.safe_open(kept, "numpy") as file:
        written = file.metadata()
    assert written["version"] == "1"
    SourceModel.load(kept).save(tmp_path / "again")
    for path in (kept, tmp_path / "again"):
        assert SourceModel.load(path).fingerprint == written["fingerprint"]


def test_new_fields_neither_spoil_an_older_file_nor_change_its_fingerprint(
    model, model_path, tmp_path
):
    @dataclass(frozen=True, eq=False)
    class LaterModel(SourceModel):
        note: str = "none"
        extra: np.ndarray | None = None

    opened = LaterModel.load(model_path)
    replace(opened, note="new", extra=np.ones(3)).save(tmp_path / "later")
    again = LaterModel.load(tmp_path / "later")
    assert (opened.note, opened.extra, again.note, again.extra.sum()) == ("none", None, "new", 3)
    assert opened.fingerprint == again.fingerprint
    assert SourceModel.load(tmp_path / "later").fingerprint == model.fingerprint


def _absurd(_):
    array = {"dtype": "F32", "shape": [2**20, 2**20], "data_offsets": [0, 2**42]}
    header = json.dumps({"sample": array}).encode()
    return struct.pack("<Q", len(header)) + header


def _newer(_):
    return safetensors.numpy.save({}, {"format": source_file.FORMAT, "version": "4"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda saved: saved[:-9] + bytes([saved[-9] ^ 1]) + saved[-8:], "checksum"),
        (lambda saved: saved[:-100], "damaged"),
        (lambda saved: b"", "damaged"),
        (lambda saved: safetensors.numpy.save({"x": np.ones(3)}), "not a streamda model"),
        (_absurd, "damaged"),
        (_newer, "upgrade streamda"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(model_path, tmp_path, spoil, message):
    (tmp_path / "model").write_bytes(spoil(model_path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        SourceModel.load(tmp_path / "model")
