"""How a file's labels meet a model's classes."""

import numpy as np
import pandas as pd
import pytest

from streamda.files.reader import Layout
from streamda.files.recording import join
from tests.files.arrays import NAMES, NUMBERS, VALUES


def test_class_names_meet_a_model_of_names_or_of_numbers(npz):
    recording = npz(features=VALUES, labels=[1, 0, -1, 1], classes=["free", "busy"])
    assert recording.labels == ["busy", "free", None, "busy"]
    assert recording.labels_as(["Busy", "Free"]) == ["Busy", "Free", None, "Busy"]
    assert recording.labels_as([0, 1]) == [1, 0, None, 1]


def test_bare_numbers_are_never_paired_with_names_by_guess(npz):
    with pytest.raises(ValueError, match=r"none of its labels \(0, 1\).*--classes"):
        npz(features=VALUES, labels=NUMBERS).labels_as(["busy", "free"])
    told = npz(Layout(classes="free,busy"), features=VALUES, labels=NUMBERS)
    assert told.labels_as(["busy", "free"]) == NAMES
    assert npz(Layout(classes="free,busy"), x=VALUES, y=NAMES).labels_as([0, 1]) == [1, 0, 0, 1]


def test_labels_from_one_are_not_scored_against_classes_from_zero(npz):
    with pytest.raises(ValueError, match=r"count from 1.*--classes 0,1"):
        npz(features=VALUES, labels=NUMBERS + 1).labels_as([0, 1])
    told = npz(Layout(classes="0,1"), features=VALUES, labels=NUMBERS + 1)
    assert told.labels_as([0, 1]) == NUMBERS.tolist()


def test_a_class_that_the_model_lacks_differs_from_no_label(npz):
    recording = npz(features=VALUES, labels=["free", "bus", "", "busy"])
    assert recording.class_numbers(["busy", "free"]).tolist() == [1, 2, -1, 0]


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["busy", np.nan, "free", pd.NA], object).astype(str),
        np.array([b"busy", b"", b"free", b"?"]),
    ],
)
def test_a_missing_label_that_was_saved_as_text_is_no_class(npz, labels):
    assert npz(features=VALUES, labels=labels).labels == ["busy", None, "free", None]


@pytest.mark.parametrize("kind", [np.float32, np.float64, str])
def test_fractions_that_recur_are_names_and_so_are_the_whole_numbers_beside_them(npz, kind):
    doses = npz(features=VALUES, labels=np.array([0.1, 1.0, np.nan, 0.1]).astype(kind))
    whole = npz(features=VALUES, labels=[1, 2, 2, 1])
    assert doses.labels == ["0.1", "1", None, "0.1"]
    assert join([doses, whole]).labels == ["0.1", "1", "0.1", "1", "2", "2", "1"]


def test_measurements_are_not_taken_for_labels(npz, read):
    with pytest.raises(ValueError, match=r"row 2: the label 0\.5 is neither"):
        npz(features=VALUES, labels=[1, 0.5, 0.25, 1])
    with pytest.raises(ValueError, match=r"row 3: the label 0\.5 is neither"):
        read("a,b,label\n0.5,2.5,1\n0.25,1.5,0.5\n1.5,0.5,0\n")


def test_a_one_hot_row_of_zeros_has_no_label(npz):
    labels = pd.get_dummies(pd.Series(["a", None, "b", "a"])).to_numpy()
    assert npz(features=VALUES, labels=labels).labels == [0, None, 1, 0]


def test_the_model_says_whether_case_matters_and_whether_none_is_a_class(npz):
    recording = npz(features=VALUES, labels=["a", "A", "None", "B"])
    assert recording.class_numbers(["A", "a", "b"]).tolist() == [1, 0, -1, 2]
    assert recording.class_numbers(["A", "None"]).tolist() == [0, 0, 1, 2]
