"""CSV and JSON Lines, as people, spreadsheets and pandas save them."""

import json

import numpy as np
import pandas as pd
import pytest

from streamda.files.reader import Layout, read_recording

VALUES = np.float32([[0.5, -1.25, 1234.5], [2, 0.125, -7.75], [-3.5, 4.5, 0.25], [1.5, 0, 8]])
LABELS = ["busy", "free", "free", "busy"]
CSV = """\
id,timestamp,f0,f1,f2,label
17,2024-03-01 10:00,0.5,-1.25,1234.5,busy
4,2024-03-01 10:05,2,0.125,-7.75,free
9,2024-03-01 10:10,-3.5,4.5,0.25,free
2,2024-03-01 10:15,1.5,0,8,busy
"""
HEADER, FIRST, *REST = CSV.splitlines(keepends=True)
GERMAN = CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="lobby.csv", width=None, columns=None, **layout):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_recording(tmp_path / name, Layout(**layout), width=width, columns=columns)

    return read


def cells(change, text=CSV):
    return "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


SAME = {
    "plain": CSV,
    "hexadecimal tags": cells(lambda row: [*row, "tag" if row[0] == "id" else hex(int(row[0]))]),
    "byte-order mark": "\ufeff" + cells(lambda row: row[2:]),
    "windows line ends": CSV.replace("\n", "\r\n"),
    "old mac line ends": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "spaces": cells(lambda row: row[2:]).replace(",", "  "),
    "space after each comma": CSV.replace(",", ", "),
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands commas": CSV.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": cells(lambda row: [f'"{c.replace(".", ",")}"' for c in row]),
    "typographic minus": CSV.replace(",-", ",−"),
    "empty rows": HEADER + "\n" + FIRST + ",,,,,\n  \n" + "".join(REST) + "\n\n",
    "title": "Lobby camera\n\n" + CSV,
    "title padded by a spreadsheet": "Lobby camera,,,,,\n,,,,,\n" + CSV,
    "excel's separator line": "sep=;\n" + GERMAN,
    "comments": "# exported on Monday\n" + HEADER + FIRST + "# lunch\n" + "".join(REST),
    "two files joined": HEADER + FIRST + HEADER + "".join(REST),
    "two marked files joined": "\ufeff" + HEADER + FIRST + "\ufeff" + HEADER + "".join(REST),
    "separators at the end of some lines": HEADER + FIRST.replace("\n", ",,\n") + "".join(REST),
    "quoted after a space": cells(lambda row: [f' "{cell}"' for cell in row]),
    "capitals": HEADER.upper() + FIRST + "".join(REST),
    "columns reversed": cells(reversed),
    "separator at the end of each line": CSV.replace("\n", ",\n"),
    "numpy's header": "# " + cells(lambda row: row[2:]),
    "no header": cells(lambda row: row[2:], FIRST + "".join(REST)),
    "pandas index": pd.DataFrame(VALUES).assign(label=LABELS).set_axis([7, 3, 9, 1]).to_csv(),
    "lists in a column": pd.DataFrame({"emb": VALUES.tolist(), "label": LABELS}).to_csv(),
    "arrays in a column": pd.DataFrame({"emb": list(VALUES), "label": LABELS}).to_csv(),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_table_saved_another_ordinary_way_reads_the_same(read, text):
    recording = read(text)
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == LABELS


def test_arrays_that_pandas_printed_over_many_lines_are_read_whole(read):
    values = np.random.default_rng(0).normal(size=(3, 384))
    recording = read(pd.DataFrame({"emb": list(values), "label": LABELS[:3]}).to_csv())
    np.testing.assert_allclose(recording.features, values, atol=1e-6)


REFUSED = {
    "short row": (CSV.replace("2,0.125,", "2,"), "row 3: 5 values, but row 1 has 6"),
    "long row": (CSV.replace("2,0.125,", "2,2,0.125,"), "row 3: 7 values"),
    "empty cell": (CSV.replace("0.125", ""), "row 3: column f1 is empty"),
    "word": ("Title\n\n" + CSV.replace("0.125", "#N/A"), "row 5: column f1 holds '#N/A'"),
    "nan": (CSV.replace("0.125", "nan"), "row 3: column f1 holds 'nan'"),
    "beyond float32": (CSV.replace("0.125", "1e60"), "row 3: column f1 holds '1e60'"),
    "beyond float32, beside thousandths": ("a,b\n1e60,1.234\n2,2.345\n", "column a holds '1e60'"),
    "two decimal marks": (GERMAN.replace("0,125", "0.125"), "row 3: column f1 holds '0.125'"),
    "totals": (CSV + "Total,,0.5,3.375,1235,\n", "row 6: 'Total' is a summary"),
    "means": (CSV + "Average,,0.12,0.84,308.75,\n", "row 6: 'Average' is a summary"),
    "twin columns": (CSV.replace("f1", "f0"), "two columns are called 'f0'"),
    "two label columns": (CSV.replace("id,", "class,").replace("label", "category"), "--labels"),
    "latin-1": (CSV.replace("free", "libré").encode("latin-1"), "not UTF-8"),
    "empty": ("", "it is empty"),
    "header only": (HEADER, "no rows"),
    "printed array": ('emb,label\n"[0.1 0.2 ... 0.9]",busy\n', "row 2: emb was cut short"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_broken_table_gets_a_message_with_file_row_and_cause(read, text, message):
    with pytest.raises(ValueError, match=r"lobby\.csv") as refusal:
        read(text)
    assert message in str(refusal.value)


def test_a_comma_that_may_mark_thousands_or_decimals_is_not_guessed(read):
    text = "a;b;label\n1,234;5;x\n7;2,500;y\n"
    with pytest.raises(ValueError, match=r"row 2: '1,234' may be 1234 or 1\.234.*--decimal"):
        read(text)
    assert read(text, decimal=",").features[0, 0] == pytest.approx(1.234)
    assert read(text, decimal=".").features[0, 0] == 1234


def test_a_point_that_may_mark_thousands_is_not_guessed_between_semicolons(read):
    text = "a;b;label\n1.234;5;x\n7;2.500;y\n"
    with pytest.raises(ValueError, match=r"row 2: '1\.234' may be.*--decimal"):
        read(text)
    assert read(text, decimal=",").features[0, 0] == 1234
    assert read(text.replace(";", ",")).features[0, 0] == pytest.approx(1.234)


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


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


RECORDS = [
    {"id": row, "box": [1, 2, 3, 4], "embedding": vector, "label": label, "meta": {"zone": "a"}}
    for row, (vector, label) in enumerate(zip(VALUES.tolist(), LABELS, strict=True))
]


@pytest.mark.parametrize(
    "text",
    [
        json_lines(RECORDS),
        "\ufeff" + json_lines(RECORDS).replace("\n", "\r\n\r\n"),
        json_lines(r | {"embedding": [r["embedding"]]} for r in RECORDS),
        json_lines(r | {"embedding": list(map(str, r["embedding"]))} for r in RECORDS),
        pd.DataFrame(VALUES).assign(Label=LABELS).to_json(orient="records", lines=True),
    ],
    ids=["plain", "windows", "batch of one", "numbers as text", "a key a value"],
)
def test_json_lines_read_the_same_however_the_vector_is_stored(read, text):
    recording = read(text, "lobby.jsonl")
    np.testing.assert_array_equal(recording.features, VALUES)
    assert recording.labels == LABELS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"embedding": [1, 2]}', "2 values, but the model takes 3"),
        ('{"label": "busy"}', "embedding is missing"),
        ('{"embedding": [1, NaN, 2]}', "value 2 holds 'nan'"),
        ('{"embedding": [1, 2, 3', "not a record of JSON Lines"),
        ("[" * 100_000, "not a record of JSON Lines"),
    ],
    ids=["short", "missing", "nan", "cut off", "deep"],
)
def test_a_bad_json_line_is_named(read, line, message):
    with pytest.raises(ValueError, match=rf"lobby\.jsonl, row 6: {message}"):
        read(json_lines(RECORDS) + "\n" + line, "lobby.jsonl", width=3)


@pytest.fixture
def frame(rng):
    """Forty rows of measurements, with their classes last."""
    frame = pd.DataFrame(rng.normal(size=(40, 9))).add_prefix("mfcc").add_suffix("_mean")
    return frame.assign(label=["oak", "elm"] * 20)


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


def test_a_header_may_name_its_columns_by_number(read, frame):
    spectra = frame.set_axis([*range(400, 490, 10), "class"], axis=1)
    recording = read(spectra.iloc[:, ::-1].to_csv(index=False))
    assert recording.columns == tuple(map(str, range(400, 490, 10)))
    assert recording.labels == frame.label.tolist()


@pytest.mark.parametrize("columns", [slice(None), slice(-1)], ids=["a strange word", "no word"])
def test_a_first_row_that_may_be_a_header_or_data_is_not_guessed_at(read, frame, columns):
    spectra = frame.set_axis([*range(400, 490, 10), "tree"], axis=1)
    text = spectra.iloc[:, columns].to_csv(index=False)
    with pytest.raises(ValueError, match=r"row 1: .*--header or --no-header"):
        read(text)
    assert (len(read(text, header=True).labels), len(read(text, header=False).labels)) == (40, 41)


@pytest.mark.parametrize("name", ["average", "total", "target"])
def test_a_class_may_be_called_like_a_summary_or_a_header(read, name):
    recording = read(f"{name},0.5,2.5\ngood,0.25,1.5\ngood,1.5,0.5\n{name},0.75,3.5\n")
    assert recording.labels == [name, "good", "good", name]


def test_a_class_called_average_may_have_the_last_row_alone(read):
    text = "good,0.5,2.5\nbad,0.25,1.5\ngood,1.5,0.5\nbad,1.5,0.75\n" * 2 + "average,0.25,3.5\n"
    assert read(text).labels[-1] == "average"


def test_a_header_of_whole_numbers_in_no_order_is_not_taken_for_a_row(read, frame):
    masses = frame.set_axis([401, 77, 912, 15, 33, 870, 3, 59, 60, "tree"], axis=1)
    with pytest.raises(ValueError, match="--header or --no-header"):
        read(masses.to_csv(index=False))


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
