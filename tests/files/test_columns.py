"""Which of a table's columns are features, labels, refs and groups."""

import numpy as np
import pandas as pd
import pytest

from tests.files.texts import CSV, VALUES


@pytest.mark.parametrize(
    "name",
    ["frame_no", "trackId", "IMAGEID", "Time (s)", "created_at", "class_id", "prediction", "Index"],
)
def test_label_time_and_id_columns_are_left_out_and_named(read, name):
    recording = read(f"{name},speed,size,label\n5,0.5,2,a\n3,0.7,1,b\n8,0.1,4,a\n")
    assert recording.columns == ("speed", "size")
    assert recording.notes == [f"left out {name}"]


def test_a_clock_under_any_name_is_not_a_feature(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["speed", "size"])
    frame["wann"] = 1.7e9 + np.arange(40) // 2
    assert read(frame.to_csv(index=False)).columns == ("speed", "size")
    headless = read(frame.to_csv(header=False))
    np.testing.assert_allclose(headless.features, frame[["speed", "size"]], rtol=1e-6)


def test_a_box_beside_numbered_columns_is_left_out_unless_asked_for(read):
    text = "x1,e0,e1,e2,x2,label\n9,1,2,3,8,0\n7,4,5,6,9,1\n"
    assert read(text).columns == ("e0", "e1", "e2")
    assert read(text, features=["*"]).columns == ("x1", "e0", "e1", "e2", "x2")
    assert read(text, features=["*"], ignore=["x1"]).columns == ("e0", "e1", "e2", "x2")


@pytest.mark.parametrize(
    ("vector", "other"), [("f", "label_"), ("f", "id"), ("emb_", "prob_"), ("frame_feat", "box")]
)
def test_numbered_labels_ids_and_scores_are_not_part_of_the_vector(read, vector, other):
    wanted, unwanted = ([f"{stem}{number}" for number in range(3)] for stem in (vector, other))
    text = ",".join(unwanted + wanted) + "\n0,1,0,0.5,2,3\n1,0,0,0.25,4,1\n"
    assert read(text).columns == tuple(wanted)
    assert read(text, features=[f"{other}*"]).columns == tuple(unwanted)


def test_scores_stay_out_of_the_vector_even_where_they_outnumber_it(read):
    text = "e0,e1,e2,prob_0,prob_1,prob_2,prob_3\n0.5,2,3,0.1,0.2,0.3,0.4\n"
    assert read(text).columns == ("e0", "e1", "e2")


def test_numbered_columns_line_up_with_an_array_whatever_their_order(read):
    assert read("f10,f2,f1\n10,2,1\n", width=3).features.tolist() == [[1, 2, 10]]


def test_columns_meet_the_models_by_name(read):
    text = "SIZE,extra,Speed,time\n2,9,0.5,7\n"
    model = {"width": 3, "columns": ["speed", "time", "size"]}
    assert read(text, **model).features.tolist() == [[0.5, 7, 2]]
    with pytest.raises(ValueError, match="lacks the model's column size"):
        read(text.replace("SIZE", "area"), **model)


def test_columns_with_other_names_are_taken_by_position_only_on_request(read):
    model = {"width": 3, "columns": ["e0", "e1", "e2"]}
    with pytest.raises(ValueError, match="--features PATTERN"):
        read(CSV, **model)
    np.testing.assert_array_equal(read(CSV, features=["f*"], **model).features, VALUES)


def test_without_a_header_a_column_of_numbers_is_the_label_only_on_request(read):
    text = "0.5,0.25,1\n0.75,0.5,0\n"
    with pytest.raises(ValueError, match=r"row 1: 3 values, but the model takes 2.*--labels"):
        read(text, width=2)
    recording = read(text, width=2, labels="3")
    assert (recording.features.tolist(), recording.labels) == ([[0.5, 0.25], [0.75, 0.5]], [1, 0])


def test_a_short_row_without_a_header_is_held_against_the_model(read):
    with pytest.raises(ValueError, match=r"lobby\.csv, row 1: 2 values, but the model takes 3"):
        read("0.5,0.25\n0.75,0.5\n", width=3)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1", "2.0", "", "NA"], [1, 2, None, None]),
        (["1.000000000000000000e+00", "0.000000000000000000e+00"], [1, 0]),
        (["busy", " Busy", "busy", "none"], ["busy", "Busy", "busy", "none"]),
        (["cafe\u0301", "caf\u00e9"], ["caf\u00e9", "caf\u00e9"]),
        (["red\u00a0van", "red van"], ["red van", "red van"]),
        (['"two\nlines"', "one"], ["two\nlines", "one"]),
        (["007", "010"], ["007", "010"]),
    ],
)
def test_labels_mean_what_was_written(read, written, meant):
    assert read("a,b,label\n" + "".join(f"0.5,1,{label}\n" for label in written)).labels == meant


def test_a_measurement_is_not_taken_for_a_label(read):
    with pytest.raises(ValueError, match=r"row 3: the label 0\.37 is neither"):
        read("a,b,target\n1,2,1\n3,4,0.37\n")
    assert read("x,y,z\n0.5,0.37,2\n").columns == ("x", "y", "z")


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "ids", [np.arange(40) * 7919 % 1000 + 10**6, np.arange(40) * 7 % 40, np.arange(40) % 3]
)
def test_whole_numbers_that_may_be_an_id_are_not_guessed_at(read, frame, header, ids):
    frame.insert(0, "patient", ids)
    text, name = frame.to_csv(index=False, header=header), "patient" if header else "1"
    with pytest.raises(ValueError, match=rf"column {name} may be a feature.*--features.*--ignore"):
        read(text)
    assert read(text, ignore=[name]).features.shape == (40, 9)
    assert read(text, features=["*"]).features.shape == (40, 10)


def test_a_long_id_stands_out_among_counts_too(read, rng):
    counts = pd.DataFrame(rng.integers(1, 10, (40, 9))).assign(label=["oak", "elm"] * 20)
    assert read(counts.to_csv(index=False, header=False)).features.shape == (40, 9)
    with pytest.raises(ValueError, match="column 1 may be a feature"):
        read(counts.set_axis(rng.integers(10**6, 10**7, 40)).to_csv(header=False))


def test_measurements_beside_numbered_ones_are_not_dropped_by_guess(read, frame, rng):
    text = frame.assign(rms_mean=rng.random(40), tempo=rng.random(40)).to_csv(index=False)
    with pytest.raises(ValueError, match="column rms_mean, tempo may be a feature"):
        read(text)
    assert read(text, features=["*"]).columns[-2:] == ("rms_mean", "tempo")
    assert read(text.replace("mfcc", "emb_")).features.shape == (40, 9)
    assert read(text.replace("rms_mean,tempo", "confidence,x1")).features.shape == (40, 9)


def test_a_measurement_whose_name_resembles_an_ids_is_not_dropped_by_guess(read):
    with pytest.raises(ValueError, match="column refractive_index may be a feature"):
        read("refractive_index,sodium,iron,label\n1.52,13.6,0.1,a\n1.51,13.8,0.3,b\n")


def test_an_unsorted_clock_is_not_taken_for_a_feature(read, frame, rng):
    with pytest.raises(ValueError, match="column 1 may be a feature"):
        read(frame.set_axis(rng.uniform(1.7e9, 1.8e9, 40)).to_csv(header=False))


def test_refs_and_groups_that_look_like_numbers_or_dates_keep_their_spelling(read):
    text = "refs,site,a,b\n2024-03-01T10:00,1.10,0.5,1.5\n2024-03-01T10:05,1.1,0.25,2.5\n"
    recording = read(text, groups="site")
    assert (recording.refs[0], recording.groups) == ("2024-03-01T10:00", ["1.10", "1.1"])


def test_refs_and_groups_are_columns_too(read):
    text = "refs,site,a,b\nx.jpg,3,0.5,1.5\ny.jpg,3,0.25,2.5\nz.jpg,8,1.5,0.5\n"
    recording = read(text, groups="site")
    assert (recording.refs, recording.groups) == (["x.jpg", "y.jpg", "z.jpg"], ["3", "3", "8"])
    assert recording.columns == ("a", "b")
    with pytest.raises(ValueError, match="row 4: site is missing"):
        read(text.replace(",8,", ",,"), groups="site")
