"""NumPy, MATLAB, Parquet and the formats of public data sets."""

import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from streamda.files.reader import Layout, read_recording
from tests.files.arrays import NAMES, NUMBERS, VALUES


@pytest.mark.parametrize(
    "arrays",
    [
        {"features": VALUES.astype(np.float16), "labels": NUMBERS, "timestamps": np.arange(4)},
        {"X": VALUES, "y": NUMBERS[:, None].astype(float), "boxes": np.ones((4, 4))},
        {"activations": VALUES[:, :, None, None], "Labels": np.eye(2)[NUMBERS]},
        {"features": VALUES.T, "labels": NUMBERS},
        {"features": VALUES, "labels": NUMBERS, "paths": np.array(list("abcd"), dtype=object)},
    ],
    ids=["usual", "scikit-learn's names", "unpooled and one-hot", "transposed", "pickled extra"],
)
def test_an_npz_reads_the_same_however_it_is_laid_out(npz, arrays):
    recording = npz(**arrays)
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == NUMBERS.tolist()


def test_two_arrays_of_vectors_need_a_choice(npz):
    with pytest.raises(ValueError, match=r"train, test may be the features.*--features"):
        npz(train=VALUES, test=2 * VALUES)
    chosen = npz(Layout(features=["test"]), train=VALUES, test=2 * VALUES)
    np.testing.assert_array_equal(chosen.features, 2 * VALUES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": VALUES, "labels": [0, 1]}, "4 rows, but 2 labels"),
        ({"features": VALUES, "labels": np.array(NAMES, object)}, "unsafe to load"),
        ({"features": np.ones((4, 2, 3))}, "pool or flatten"),
        ({"features": np.ones((0, 3))}, "no rows"),
        ({"features": np.ones(4), "labels": NUMBERS}, "one vector a row"),
        ({"features": VALUES, "labels": [0, 5, 0, 1], "classes": ["a", "b"]}, "do not number"),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(npz, arrays, message):
    with pytest.raises(ValueError, match=message):
        npz(**arrays)


def test_a_time_in_parquet_keeps_its_zone_as_a_ref(tmp_path):
    times = pd.date_range("2024-03-01", periods=4, tz="Europe/Paris")
    pd.DataFrame({"emb": list(VALUES), "refs": times}).to_parquet(tmp_path / "gate.parquet")
    assert read_recording(tmp_path / "gate.parquet").refs[0] == "2024-03-01 00:00:00+01:00"


def test_parquet_with_nanoseconds_is_read_without_pandas(tmp_path):
    times = pd.date_range("2024-03-01", periods=4, freq="1001ns", tz="UTC", unit="ns")
    frame = pd.DataFrame({"emb": list(VALUES), "seen": times, "lag": times - times[0]})
    frame.to_parquet(path := tmp_path / "gate.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    program = (
        "import pathlib, sys; from streamda.files.reader import read_recording; "
        f"sys.path.insert(0, {str(tmp_path)!r}); "
        f"print(read_recording(pathlib.Path({str(path)!r})).features.tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == str(VALUES.tolist())


def test_libsvm_that_omits_its_last_column_gets_the_cause(tmp_path):
    (tmp_path / "gate.libsvm").write_text("1 1:0.5 2:3\n0 2:1\n0 1:4\n1 1:2\n")
    with pytest.raises(ValueError, match="2 values, but the model takes 3; libsvm omits zeros"):
        read_recording(tmp_path / "gate.libsvm", width=3)


def test_a_mat_file_counts_its_classes_from_one(tmp_path):
    classes = np.array(["free", "busy"], dtype=object)
    content = {"fts": sparse.csc_matrix(VALUES), "labels": NUMBERS + 1, "classes": classes}
    savemat(tmp_path / "gate.mat", content | {"options": {"unit": "m"}})
    recording = read_recording(tmp_path / "gate.mat")
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == NAMES


def test_arrays_inside_a_matlab_struct_get_the_way_out(tmp_path):
    savemat(tmp_path / "gate.mat", {"data": {"fts": VALUES}})
    with pytest.raises(ValueError, match=r"inside data.*-struct"):
        read_recording(tmp_path / "gate.mat")


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"embedding": list(VALUES), "label": pd.Categorical(NAMES)}),
        pd.DataFrame(VALUES, [9, 2, 5, 1], ["a", "b", "c"]).assign(label=NAMES),
        pd.DataFrame(VALUES).add_prefix("f").assign(label=NAMES, seen=pd.Timestamp("2024")),
    ],
    ids=["a column of vectors", "a stored index", "a date"],
)
def test_parquet_reads_like_the_frame_that_was_saved(tmp_path, frame):
    frame.to_parquet(tmp_path / "gate.parquet")
    recording = read_recording(tmp_path / "gate.parquet")
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == NAMES


@pytest.mark.parametrize(
    ("file", "shape", "first"),
    [
        ("cnrpark_dinov2/camera1.npz", (1796, 384), "busy"),
        ("office_caltech10_surf/dslr_SURF_L10.mat", (157, 800), 1),
    ],
)
def test_the_public_data_sets_read_as_they_are(data_dir, file, shape, first):
    recording = read_recording(data_dir / file)
    assert (recording.features.shape, recording.labels[0]) == (shape, first)


@pytest.mark.parametrize("kind", ["category", "string", object])
def test_a_null_in_parquet_is_a_row_without_a_label(tmp_path, kind):
    labels = pd.Series([None, "free", None, "busy"], dtype=kind)
    pd.DataFrame({"embedding": list(VALUES), "label": labels}).to_parquet(tmp_path / "a.parquet")
    assert read_recording(tmp_path / "a.parquet").labels == [None, "free", None, "busy"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.Categorical(["1.5", "2.5", None, "1.5"]), "row 3: column size is empty"),
        (pd.array([1, 2, None, 1], "Int64"), "row 3: column size is empty"),
        (pd.array([1.5, 2.5, None, 1.5], "Float32"), "row 3: column size is empty"),
    ],
)
def test_a_null_in_parquet_never_becomes_a_feature(tmp_path, column, message):
    pd.DataFrame({"speed": VALUES[:, 0], "size": column}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=message):
        read_recording(tmp_path / "a.parquet")


def cell_array(*cells):
    return np.fromiter(cells, object)


def test_matlab_cells_may_hold_vectors_and_missing_labels(tmp_path):
    content = {"fts": cell_array(*VALUES), "labels": cell_array("busy", [], "free", "")}
    savemat(tmp_path / "gate.mat", content)
    recording = read_recording(tmp_path / "gate.mat")
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == ["busy", None, "free", None]


def test_matlab_cells_that_hold_matrices_get_the_true_cause(tmp_path):
    savemat(tmp_path / "gate.mat", {"fts": cell_array(np.ones((40, 50)), np.ones((60, 50)))})
    with pytest.raises(ValueError, match=r"row 1: fts .*matrix.*pool or flatten"):
        read_recording(tmp_path / "gate.mat")


def test_vectors_in_columns_meet_the_models_width_without_labels(tmp_path):
    savemat(tmp_path / "gate.mat", {"fts": VALUES.T})
    np.testing.assert_array_equal(read_recording(tmp_path / "gate.mat", width=3).features, VALUES)


@pytest.mark.parametrize("name", ["a.libsvm", "a.txt", "a.arff", "a.safetensors", "a.data"])
def test_the_formats_of_public_data_sets_are_read(tmp_path, name):
    path = tmp_path / name
    lines = pd.DataFrame(VALUES).assign(label=NUMBERS).to_csv(index=False, header=False)
    if name == "a.arff":
        numeric = "".join(f"@attribute {column} numeric\n" for column in "abc")
        path.write_text(f"@relation gate\n{numeric}@attribute class {{0,1}}\n@data\n{lines}")
    elif name == "a.safetensors":
        safetensors.numpy.save_file({"embeddings": VALUES, "labels": NUMBERS}, path)
    elif name == "a.data":
        path.write_text(lines)
    else:
        dump_svmlight_file(VALUES, NUMBERS, str(path), zero_based=name == "a.txt")
    recording = read_recording(path, Layout(["*"], "4") if name == "a.data" else None)
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == NUMBERS.tolist()


@pytest.mark.parametrize(
    ("name", "library"), [("a.pt", "torch"), ("a.h5", "h5py"), ("a.xlsx", "openpyxl")]
)
def test_a_format_that_is_not_read_gets_the_line_that_converts_it(tmp_path, name, library):
    module, path = pytest.importorskip(library), tmp_path / name
    if library == "torch":
        module.save({"features": module.tensor(VALUES), "labels": module.tensor(NUMBERS)}, path)
    elif library == "h5py":
        with module.File(path, "w") as file:
            file.update(features=VALUES, labels=NUMBERS)
    else:
        pd.DataFrame(VALUES).assign(label=NUMBERS).to_excel(path, index=False)
    with pytest.raises(ValueError, match="convert it with: python -c") as refusal:
        read_recording(path)
    exec(shlex.split(str(refusal.value).partition("with: ")[2])[2], {})
    (converted,) = set(tmp_path.iterdir()) - {path}
    np.testing.assert_array_equal(read_recording(converted).features, VALUES)


def test_refs_come_from_an_array_of_that_name(npz):
    paths = [f"gate/{row}.jpg" for row in range(4)]
    assert npz(features=VALUES, refs=paths, ids=np.arange(4)).refs == paths
    assert npz(features=VALUES, ids=[7, 5, 9, 2]).refs is None
    with pytest.raises(ValueError, match="4 rows, but 3 refs"):
        npz(features=VALUES, refs=paths[:3])


def test_a_file_may_say_what_made_its_vectors(npz):
    assert npz(features=VALUES, extractor="dino").extractor == "dino"
    with pytest.raises(ValueError, match="mixes the extractors clip, dino"):
        npz(features=VALUES, extractor=["dino", "dino", "clip", "dino"])
