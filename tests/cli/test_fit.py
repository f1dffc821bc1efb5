"""`streamda fit`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import normalize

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
    assert (f"without a label: {np.count_nonzero(NUMBERS == 0)}" in out) == left_out


def test_an_ignore_that_matches_no_column_is_pointed_out(streamda, frame):
    frame.to_csv("source.csv")
    out = streamda("fit", "source.csv", "-o", "model", "--ignore", "f9", "--ignore", "f1").out
    assert "--ignore f9 matches none" in out


def test_options_for_pictures_are_pointed_out_and_do_not_stop_a_fit_on_vectors(streamda, frame):
    frame.to_csv("source.csv")
    unused = {"--seed": 3, "--dask": "tcp://127.0.0.1:1", "--setting": "open", "--size": 64}
    status, _, err = streamda("fit", "source.csv", "-o", "model", *sum(unused.items(), ()))
    assert status == 0 and all(f"{flag} has no effect" in err for flag in unused)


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
        ("source.csv -o other.csv", "is not a source model"),
        ("source.csv -o nowhere/model", "no folder"),
        ("source.csv -o model --groups site", "--groups site is not one of"),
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


def test_each_file_is_a_group_unless_a_column_names_them(streamda, frame):
    cameras = np.repeat(["gate", "yard", "lobby"], 30)
    frame.assign(site=cameras).to_csv("all.csv")
    for number, camera in enumerate(cameras[::30]):
        columns = np.roll(frame.columns, number)
        frame.loc[cameras == camera, columns].to_csv(f"{camera}.csv")
    expected = SourceModel.fit(ROWS, NAMES, groups=cameras, columns=frame.columns[:6])
    for arguments in ("gate.csv yard.csv lobby.csv", "all.csv --groups site"):
        out = streamda("fit", *arguments.split(), "-o", "model").out
        assert SourceModel.load("model").fingerprint == expected.fingerprint
        assert "on held-out groups" in out


def test_columns_are_matched_by_name_also_after_a_file_without_names(streamda, frame):
    np.savez("bare.npz", features=ROWS, labels=NAMES)
    frame.to_parquet("named.parquet")
    frame.iloc[:, ::-1].to_parquet("reversed.parquet")
    streamda("fit", "bare.npz", "named.parquet", "reversed.parquet", "-o", "mixed")
    streamda("fit", "bare.npz", "named.parquet", "named.parquet", "-o", "plain")

    mixed, plain = SourceModel.load("mixed"), SourceModel.load("plain")
    assert list(mixed.columns) == list(frame.columns[:6])
    np.testing.assert_allclose(mixed.predict_proba(ROWS), plain.predict_proba(ROWS), atol=0.05)


def test_files_that_name_and_number_their_classes_are_paired_only_on_request(streamda):
    np.savez("names.npz", features=ROWS, labels=NAMES)
    np.savez("numbers.npz", features=ROWS + 0.1, labels=NUMBERS)
    command = "fit", "names.npz", "numbers.npz", "-o", "model"
    assert "--classes" in streamda(*command).err
    streamda(*command, "--classes", "bus,car,[red]van")
    assert set(SourceModel.load("model").classes) == set(NAMES)


@pytest.mark.parametrize(
    ("names", "options", "classes"),
    [
        ("a A b", ["--match-case"], "A a b"),
        ("a A b", ["--ignore-case"], "a b"),
        ("car NA bus", ["--unlabelled", "NA"], "bus car"),
        ("car NA bus", ["--unlabelled", ""], "NA bus car"),
    ],
)
def test_labels_with_two_readings_need_an_option(streamda, names, options, classes):
    labels = np.array(names.split())[np.where(np.arange(90) < 30, 0, NUMBERS)]
    np.savez("source.npz", features=ROWS, labels=labels)
    status, _, err = streamda("fit", "source.npz", "-o", "model")
    assert status == 1 and options[0] in err
    streamda("fit", "source.npz", "-o", "model", *options)
    assert SourceModel.load("model").classes.tolist() == classes.split()


def test_a_word_in_other_letter_case_is_the_same_class(streamda):
    np.savez("source.npz", features=ROWS, labels=["Bus", *NAMES[1:]])
    assert "took Bus for bus" in streamda("fit", "source.npz", "-o", "model").out
    assert len(SourceModel.load("model").classes) == 3


def test_fit_and_replay_need_nothing_that_only_posix_has(tmp_path):
    np.savez(tmp_path / "a.npz", features=ROWS, labels=NAMES)
    script = """
import os, sys
import psutil, sklearn.linear_model  # these pick their calls by platform
for name in ("sysconf", "fork", "getuid", "register_at_fork", "nice"):
    delattr(os, name)
sys.modules.update(fcntl=None, resource=None)
from streamda.cli.main import app
app("fit a.npz -o model".split(), standalone_mode=False)
app("replay model a.npz --report a.html".split(), standalone_mode=False)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "a.html").stat().st_size


@pytest.mark.parametrize("named", [True, False])
def test_class_embeddings_need_no_labelled_rows_and_fit_says_what_it_cannot_check(streamda, named):
    means = np.array([ROWS[number == NUMBERS].mean(0) for number in range(3)])
    names = np.array(["bus", "van", "car"])
    table = pd.DataFrame(means).add_prefix("f")
    (table.assign(label=names) if named else table).to_csv("classes.csv", index=False)
    np.save("rows.npy", ROWS)
    naming = [] if named else ["--classes", "bus,van,car"]

    status, out, _ = streamda("fit", "rows.npy", "--classifier", "classes.csv", *naming, "-o", "m")

    assert status == 0
    expected = names[(ROWS @ means.T / np.linalg.norm(means, axis=1)).argmax(1)]
    assert np.array_equal(SourceModel.load("m").predict(ROWS), expected)
    assert "90 rows have no label" in out
    assert "Accuracy" not in out


@pytest.mark.parametrize("form", ["listed", "transposed", "prompts", "reordered"])
def test_class_embeddings_give_the_same_answers_however_they_are_saved(streamda, form):
    means = np.array([ROWS[number == NUMBERS].mean(0) for number in range(3)])
    names, columns = np.array(["van", "bus", "car"]), ["red", "green", "blue", "u", "v", "z"]
    pd.DataFrame(ROWS, columns=columns).to_csv("rows.csv", index=False)
    np.savez("listed.npz", embeddings=means, classes=names)
    np.save("transposed.npy", means.T)
    np.save("prompts.npy", np.r_[means + ROWS[:3], means - ROWS[:3]])
    table = pd.DataFrame(means, columns=columns).assign(label=names)
    table.iloc[:, ::-1].to_csv("reordered.csv", index=False)
    naming = {"transposed": "van,bus,car", "prompts": "van,bus,car,van,bus,car"}.get(form)
    (file,) = Path().glob(f"{form}.*")

    flags = ["--classes", naming] if naming else []
    assert streamda("fit", "rows.csv", "--classifier", file, *flags, "-o", "m").status == 0

    if form == "prompts":
        means = normalize(np.load(file)).reshape(2, 3, -1).mean(0)
    expected = names[(ROWS @ normalize(means).T).argmax(1)]
    assert np.array_equal(SourceModel.load("m").predict(ROWS), expected)
