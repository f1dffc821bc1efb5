"""`streamda fit`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.synthetic import World
from streamda import SourceModel

ROWS, NUMBERS = World(width=6, classes=3).draw(90, np.random.default_rng(0))
NAMES = np.array(["bus", "car", "[red]van"])[NUMBERS]


@pytest.fixture
def frame():
    return pd.DataFrame(ROWS).add_prefix("f").assign(label=NAMES, frame_id=np.arange(90) * 7 % 90)


def test_it_says_what_it_read_and_writes_the_model_that_python_would_fit(streamda, frame):
    frame.to_csv("source.csv", sep=";", decimal=",", encoding="utf-8-sig")
    status, out, _ = streamda("fit", "source.csv", "-o", "model", "--extractor", "dino")
    expected = SourceModel.fit(ROWS, NAMES, extractor="dino", columns=frame.columns[:6])
    assert status == 0
    assert SourceModel.load("model").fingerprint == expected.fingerprint
    assert "90 rows of 6 values" in out
    assert "left out unnamed column 1, frame_id" in out
    assert f"[red]van ({np.count_nonzero(NUMBERS == 2)})" in out
    assert f"{expected.accuracy:.1%} cross-validated" in out


@pytest.mark.parametrize(
    ("values", "classes", "left_out"),
    [([-1, 0, 1], [0, 1], True), ([np.nan, 1, 2], [1, 2], True), ([-1, 1, 1], [-1, 1], False)],
)
def test_rows_without_a_label_are_left_out_and_counted(streamda, values, classes, left_out):
    np.savez("source.npz", features=ROWS, labels=np.array(values)[NUMBERS])
    out = streamda("fit", "source.npz", "-o", "model").out
    assert SourceModel.load("model").classes.tolist() == classes
    assert (f"empty or -1: {np.count_nonzero(NUMBERS == 0)}" in out) == left_out


def test_a_class_of_one_row_is_pointed_out(streamda, frame):
    frame.loc[0, "label"] = "cra"
    frame.to_csv("source.csv")
    assert "typing error: cra" in streamda("fit", "source.csv", "-o", "model").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("source.csv -o model --ignore label", "no labels"),
        ("source.csv -o model --labels frame_id", "source.csv: no two rows have the same label"),
        ("source.csv -o model --labels kind", "neither a file nor one of"),
        ("source.csv -o source.csv", "is an input"),
        ("source.csv -o other.csv", "may be a feature file"),
        ("source.csv -o nowhere/model", "no folder"),
        ("source.xlsx -o model", "ends in one of"),
        ("absent.csv -o model", "absent.csv"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(streamda, frame, arguments, message):
    for name in ("source.csv", "other.csv"):
        frame.to_csv(name)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = streamda("fit", *arguments.split())
    assert status == 1 and message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
