"""NumPy, MATLAB and Parquet files, and how their labels meet a model's classes."""

import io
import shlex
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from streamda.files.reader import Layout, read_recording

VALUES = np.float32([[0.5, -1, 3], [2, 0.25, -7], [-3, 4, 0], [1, 0, 8]])
NUMBERS = np.array([1, 0, 0, 1])
NAMES = ["busy", "free", "free", "busy"]


@pytest.fixture
def npz(tmp_path):
    def read(layout=None, **arrays):
        np.savez(tmp_path / "gate.npz", **arrays)
        return read_recording(tmp_path / "gate.npz", layout)

    return read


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
    ("name", "content"),
    [
        ("gate.labels.txt", "busy\nfree\nfree\nbusy\n\n"),
        ("gate.labels.csv", "Label\r\nbusy\r\nfree\r\nfree\r\nbusy\r\n"),
        ("gate.labels.txt", "Gate, Monday\n\nlabel\nbusy\n \nfree\nfree\nbusy\n"),
        ("answers.csv", "file,label\na.jpg,busy\nb.jpg,free\nc.jpg,free\nd.jpg,busy\n"),
        ("answers.csv", "a.jpg,busy\nb.jpg,free\nc.jpg,free\nd.jpg,busy\n"),
        ("answers.csv", "Gate,\n,label\n0,busy\n1,free\n2,free\n3,busy\n"),
        ("answers.npy", None),
    ],
)
def test_an_npy_takes_its_labels_from_a_second_file(tmp_path, name, content):
    np.save(tmp_path / "gate.npy", VALUES)
    if content:
        (tmp_path / name).write_text(content)
    else:
        np.save(tmp_path / name, NAMES)
    layout = Layout() if name.startswith("gate") else Layout(labels=str(tmp_path / name))
    assert read_recording(tmp_path / "gate.npy", layout).labels == NAMES


@pytest.mark.parametrize(
    ("name", "header", "labels"),
    [
        ("gate.labels.txt", "", ["fox, red", "deer", "deer", "fox, grey"]),
        ("gate.labels.txt", "", ["fox, red", "fox, grey", "fox, red", "fox, grey"]),
        ("gate.labels.txt", "", ["canidae;fox", "cervidae;deer", "canidae;fox", "canidae;fox"]),
        ("gate.labels.csv", "", ["fox, red", "deer", "deer", "fox, red"]),
        ("gate.labels.csv", "", ["fox, red", "fox, grey", "fox, red", "fox, grey"]),
        ("gate.labels.txt", "", ["fox, red", "fox, grey", "owl, barn", "cat"]),
        ("gate.labels.csv", "label\n", ["fox, red", "fox, grey", "deer, roe", "owl, barn"]),
    ],
)
def test_a_line_is_one_label_commas_and_all(tmp_path, name, header, labels):
    np.save(tmp_path / "gate.npy", VALUES)
    (tmp_path / name).write_text(header + "\n".join(labels))
    assert read_recording(tmp_path / "gate.npy").labels == labels


def test_a_time_in_parquet_keeps_its_zone_as_a_ref(tmp_path):
    times = pd.date_range("2024-03-01", periods=4, tz="Europe/Paris")
    pd.DataFrame({"emb": list(VALUES), "refs": times}).to_parquet(tmp_path / "gate.parquet")
    assert read_recording(tmp_path / "gate.parquet").refs[0] == "2024-03-01 00:00:00+01:00"


def test_a_table_of_labels_with_a_short_line_is_not_read_as_one_label_a_line(tmp_path):
    np.save(tmp_path / "gate.npy", VALUES)
    (tmp_path / "gate.labels.csv").write_text("a.jpg,busy\nb.jpg,free\nc.jpg\nd.jpg,free\n")
    with pytest.raises(ValueError, match="row 3: 1 values, but row 1 has 2"):
        read_recording(tmp_path / "gate.npy")


def test_an_empty_column_of_labels_does_not_make_labels_of_the_names_beside_it(tmp_path):
    np.save(tmp_path / "gate.npy", VALUES)
    (tmp_path / "gate.labels.csv").write_text("file,label\na.jpg,\nb.jpg,\nc.jpg,\nd.jpg,\n")
    assert read_recording(tmp_path / "gate.npy").labels == [None] * 4


def test_an_empty_line_is_a_missing_label_only_if_the_lines_then_match_the_rows(tmp_path):
    np.save(tmp_path / "gate.npy", VALUES)
    (tmp_path / "gate.labels.txt").write_text("busy\n\nfree\nbusy\n")
    assert read_recording(tmp_path / "gate.npy").labels == ["busy", None, "free", "busy"]
    (tmp_path / "gate.labels.txt").write_text("busy\n\n\n\nbusy\n")
    with pytest.raises(ValueError, match=r"4 rows, but 2 labels in .*gate\.labels\.txt"):
        read_recording(tmp_path / "gate.npy")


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


def test_text_beyond_unicode_is_refused(npz):
    with pytest.raises(ValueError, match=r"not a readable \.npz file"):
        npz(features=VALUES, labels=np.full(4, 2**24, np.uint32).view("U1"))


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


def npy_header(shape, kind="<f4"):
    header = io.BytesIO()
    facts = {"descr": kind, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, facts)
    return header.getvalue()


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@pytest.mark.parametrize(
    "header",
    [
        npy_header((10**12, 384)),
        npy_header((10**5, 384)),
        npy_header((10**13, 0)),
        npy_header((10**13,), "<U0"),
    ],
    ids=["beyond memory", "beyond the file", "empty rows", "empty items"],
)
def test_a_declared_size_beyond_the_file_or_the_memory_is_refused(tmp_path, header, suffix):
    (tmp_path / "huge.npy").write_bytes(header)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("features.npy", header)
    with pytest.raises(ValueError, match=rf"huge\{suffix}: (it declares|not a readable)"):
        read_recording(tmp_path / f"huge{suffix}")


def test_a_small_sparse_matrix_of_absurd_shape_is_refused(tmp_path):
    savemat(tmp_path / "huge.mat", {"fts": sparse.csc_matrix((2 * 10**9, 10**4))})
    with pytest.raises(ValueError, match="it declares 160,000 GB"):
        read_recording(tmp_path / "huge.mat")


def test_a_parquet_footer_that_declares_absurd_rows_is_refused(tmp_path):
    path = tmp_path / "huge.parquet"
    pd.DataFrame(np.ones((77, 3)), columns=list("abc")).to_parquet(path)
    content = path.read_bytes()
    (length,) = struct.unpack("<I", content[-8:-4])
    # In Thrift's compact encoding, the next 64-bit field as 77, and as 2 ** 48.
    footer = content[-8 - length : -8].replace(b"\x16\x9a\x01", b"\x16" + b"\x80" * 7 + b"\x01")
    path.write_bytes(content[: -8 - length] + footer + struct.pack("<I", len(footer)) + b"PAR1")
    with pytest.raises(ValueError, match="it declares"):
        read_recording(path)


def test_a_mat_file_with_a_bad_type_code_costs_a_message_and_not_the_process(tmp_path):
    path = tmp_path / "gate.mat"
    savemat(path, {"fts": VALUES})
    tag = struct.pack("<II", 7, VALUES.nbytes)
    path.write_bytes(path.read_bytes().replace(tag, struct.pack("<II", 60_000, VALUES.nbytes)))
    with pytest.raises(ValueError, match=r"not a readable \.mat file"):
        read_recording(path)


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


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["busy", np.nan, "free", pd.NA], object).astype(str),
        np.array([b"busy", b"", b"free", b"?"]),
    ],
)
def test_a_missing_label_that_was_saved_as_text_is_no_class(npz, labels):
    assert npz(features=VALUES, labels=labels).labels == ["busy", None, "free", None]


def test_a_one_hot_row_of_zeros_has_no_label(npz):
    labels = pd.get_dummies(pd.Series(["a", None, "b", "a"])).to_numpy()
    assert npz(features=VALUES, labels=labels).labels == [0, None, 1, 0]


def test_the_model_says_whether_case_matters_and_whether_none_is_a_class(npz):
    recording = npz(features=VALUES, labels=["a", "A", "None", "B"])
    assert recording.class_numbers(["A", "a", "b"]).tolist() == [1, 0, -1, 2]
    assert recording.class_numbers(["A", "None"]).tolist() == [0, 0, 1, 2]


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


def test_numbers_beside_paths_in_a_labels_file_need_no_header(tmp_path):
    np.save(tmp_path / "gate.npy", VALUES)
    lines = (f"{label},photos/{row}.jpg\n" for row, label in enumerate(NUMBERS))
    (tmp_path / "gate.labels.csv").write_text("".join(lines))
    assert read_recording(tmp_path / "gate.npy").labels == NUMBERS.tolist()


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
