"""Labels in a file of their own, beside the vectors."""

import numpy as np
import pytest

from streamda.files.reader import Layout, read_recording
from tests.files.arrays import NAMES, NUMBERS, VALUES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gate.labels.txt", "busy\nfree\nfree\nbusy\n\n"),
        ("gate.labels.csv", "Label\r\nbusy\r\nfree\r\nfree\r\nbusy\r\n"),
        ("gate.labels.txt", "Gate, Monday\n\nlabel\nbusy\n \nfree\nfree\nbusy\n"),
        ("answers.csv", "file,label\na.jpg,busy\nb.jpg,free\nc.jpg,free\nd.jpg,busy\n"),
        ("answers.csv", "a.jpg,busy\nb.jpg,free\nc.jpg,free\nd.jpg,busy\n"),
        ("answers.csv", "Gate,\n,label\n0,busy\n1,free\n2,free\n3,busy\n"),
        ("gate.labels.csv", "label;\nbusy;\nfree;\nfree;\nbusy;\n"),
        ("gate.labels.csv", "busy,,\nfree,,\nfree,,\nbusy,,\n"),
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


@pytest.mark.parametrize("end", ["", ",", ";;"])
@pytest.mark.parametrize("top", [["digit"], ["Gate", "", "digit"]])
def test_any_word_above_numbers_is_a_header_if_it_is_a_line_too_many(tmp_path, top, end):
    np.save(tmp_path / "gate.npy", VALUES)
    file = tmp_path / "gate.labels.csv"
    file.write_text("".join(f"{cell}{end}\n" for cell in [*top, 7, "", 3, 7]))
    assert read_recording(tmp_path / "gate.npy").labels == [7, None, 3, 7]
    for header in [], ["label"]:
        file.write_text("".join(f"{cell}{end}\n" for cell in [*header, "blank", 7, 3, 7, ""]))
        assert read_recording(tmp_path / "gate.npy").labels == ["blank", "7", "3", "7"]


def test_numbers_beside_paths_in_a_labels_file_need_no_header(tmp_path):
    np.save(tmp_path / "gate.npy", VALUES)
    lines = (f"{label},photos/{row}.jpg\n" for row, label in enumerate(NUMBERS))
    (tmp_path / "gate.labels.csv").write_text("".join(lines))
    assert read_recording(tmp_path / "gate.npy").labels == NUMBERS.tolist()
